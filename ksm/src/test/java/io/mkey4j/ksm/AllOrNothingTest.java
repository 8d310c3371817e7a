package io.mkey4j.ksm;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.catchThrowable;

import io.mkey4j.sim.RegionHook;
import io.mkey4j.sim.SimulatedDevice;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.RdmaException.Reason;
import io.mkey4j.verbs.internal.os.LibcAbi;
import io.mkey4j.verbs.internal.util.Teardown;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.CancellationException;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Executor;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Supplier;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.EnumSource;
import org.junit.jupiter.params.provider.ValueSource;

class AllOrNothingTest extends OnRig {
  private final SimulatedDevice device = simulate(SimulatedDevice.builder().maxMrSize(MIB));
  private final KeyDomain domain = domain(CHUNKED);
  private final long address = untouched(16 * MIB).address();
  private final Request request = Request.of(address, 16 * MIB, RW);
  // Few enough chunks to go through every phase.
  private final Request prefaulted = Request.of(address, 15 * MIB, RW);
  private final CountDownLatch reached = new CountDownLatch(1);
  private final CountDownLatch proceed = new CountDownLatch(1);

  @ParameterizedTest
  @CsvSource({"16, 0", "16, 7", "16, 15", "16, -1", "15, 0", "15, 7", "15, 14", "15, -1"})
  void aFailedChunkUndoesTheOthers(long chunks, int chunk) {
    device.onRegister(
        (at, length) -> chunk < 0 || at == address + (long) chunk * MIB ? LibcAbi.EIO : 0);
    assertThat(failure(Reason.UNKNOWN, () -> domain.register(address, chunks * MIB, RW)).errno())
        .isEqualTo(LibcAbi.EIO);
    assertThat(device.liveRegions()).isZero();
  }

  @Test
  void theFirstFailureIsReportedOnlyOnceEveryWorkerHasStopped() {
    CountDownLatch failed = new CountDownLatch(1);
    device.onRegister(
        (at, length) -> {
          if (at == address) {
            reached.countDown();
            await(proceed);
            return 0;
          }
          await(reached);
          failed.countDown();
          return LibcAbi.EIO;
        });
    CompletableFuture<Registration> result = domain.registerAsync(request).result();
    await(failed);
    assertThatThrownBy(() -> result.get(50, TimeUnit.MILLISECONDS))
        .isInstanceOf(TimeoutException.class);
    proceed.countDown();
    assertThatThrownBy(result::join).hasMessageContaining("EIO");
    assertThat(device.liveRegions()).isZero();
  }

  // The fault pass, where there is one, starts three threads first.
  @ParameterizedTest
  @CsvSource({"16, 1", "15, 4"})
  void aThreadThatCannotStartFailsTheRegistration(long chunks, int starts) {
    AtomicInteger calls = new AtomicInteger();
    Executor failsInThePinPhase =
        task -> {
          if (calls.incrementAndGet() > starts) {
            throw new OutOfMemoryError("unable to create native thread");
          }
          new Thread(task).start();
        };
    Request failing = Request.of(address, chunks * MIB, RW).executor(failsInThePinPhase);
    assertThatThrownBy(() -> domain.register(failing)).hasMessage("unable to create native thread");
    assertThat(device.liveRegions()).isZero();
  }

  @Test
  void aRefusedKeyWithNoFallbackCarriesFirmwaresAnswer() {
    device.failKeyCreation(1);
    RdmaException failure = failure(Reason.FIRMWARE, () -> domain.register(request));
    assertThat(failure.errno()).isEqualTo(LibcAbi.EREMOTEIO);
    assertThat(failure.status()).isNotZero();
    assertThat(failure)
        .hasMessageContainingAll(
            "syndrome 0x" + Integer.toHexString(failure.syndrome()), "max_mr_size");
    assertThat(device.liveRegions()).isZero();
  }

  @Test
  void anInterruptCancelsAndStaysSet() {
    Thread caller = Thread.currentThread();
    device.onRegister(
        (at, length) -> {
          caller.interrupt();
          return 0;
        });
    failure(Reason.CANCELLED, () -> domain.register(request));
    assertThat(Thread.interrupted()).isTrue();
    assertThat(device.liveRegions()).isZero();
  }

  @ParameterizedTest
  @EnumSource(Phase.class)
  void aCancelInAnyPhaseLeavesNothingAndWaitsForNoListener(Phase phase) {
    PendingRegistration pending = domain.registerAsync(pausingIn(phase));
    await(reached);
    assertThat(pending.cancel()).isTrue();
    assertThatThrownBy(pending.result()::join).isInstanceOf(CancellationException.class);
    assertThat(device.liveRegions()).isZero();
    proceed.countDown();
  }

  @Test
  void aCancelBeforeTheStartNeedsNoThread() {
    PendingRegistration pending = domain.registerAsync(request.executor(task -> {}));
    assertThat(pending.cancel()).isTrue();
    assertThat(pending.result()).isCancelled();
  }

  @Test
  void aLateCancelLeavesTheCallerTheRegistration() {
    PendingRegistration pending = domain.registerAsync(request);
    Registration key = pending.result().join();
    assertThat(pending.cancel()).isFalse();
    assertThat(read(key, 0, 1)).containsExactly(0);
  }

  @Test
  void closingTheDomainStopsARegistrationUnderWay() {
    PendingRegistration pending = domain.registerAsync(pausingIn(Phase.PIN));
    await(reached);
    CompletableFuture<Void> closed = CompletableFuture.runAsync(domain::close);
    while (catchThrowable(domain::protectionDomain) == null) {
      Thread.onSpinWait();
    }
    proceed.countDown();
    closed.join();
    assertThat(device.liveRegions()).isZero();
    assertThatThrownBy(pending.result()::join).hasCauseInstanceOf(IllegalStateException.class);
  }

  @Test
  void aListenerMayCloseTheDomainWhichStopsItsRegistration() {
    CountDownLatch closed = new CountDownLatch(1);
    Request closing =
        request.progress(
            (phase, done, total) -> {
              domain.close();
              closed.countDown();
            });
    assertThatIllegalStateException()
        .isThrownBy(() -> domain.register(closing))
        .withMessageContaining("is closed");
    await(closed);
    assertThat(device.liveRegions()).isZero();
  }

  @Test
  void chunksArePinnedAndReleasedOnFourThreadsAtOnce() {
    Set<Thread> threads = ConcurrentHashMap.newKeySet();
    Supplier<RegionHook> meeting =
        () -> {
          CountDownLatch all = new CountDownLatch(4);
          return (at, length) -> {
            threads.add(Thread.currentThread());
            all.countDown();
            await(all);
            return 0;
          };
        };
    device.onRegister(meeting.get());
    device.onRelease(meeting.get());
    try (Registration key = domain.register(request)) {
      assertThat(key.plan().chunks()).extracting(Plan.Chunk::worker).containsOnly(0, 1, 2, 3);
    }
    domain.close();
    threads.remove(Thread.currentThread());
    assertThat(threads)
        .hasSizeBetween(3, 4)
        .allMatch(
            thread ->
                thread.isDaemon() && thread.getName().startsWith("mkey4j-") && !thread.isAlive());
  }

  @Test
  void progressRisesToTheTotalInEachPhase() {
    Map<Phase, List<Long>> seen = new LinkedHashMap<>();
    domain.register(
        prefaulted.progress(
            (phase, done, total) -> seen.computeIfAbsent(phase, p -> new ArrayList<>()).add(done)));
    assertThat(seen.keySet()).containsExactly(Phase.values());
    seen.values().forEach(done -> assertThat(done).isSorted().endsWith(15L * MIB));
  }

  @Test
  void teardownGoesOnPastAnErrorAndCanBeRepeated() {
    SimulatedDevice stubborn = SimulatedDevice.builder().build();
    Registration key =
        closing(KeyDomain.on(stubborn.protectionDomain(), CHUNKED)).register(request);
    stubborn.onRelease((at, length) -> at == address ? LibcAbi.EBUSY : 0);
    assertThatThrownBy(key::close).hasMessageContaining("EBUSY");
    assertThat(stubborn.liveRegions()).isEqualTo(1);
    assertThatThrownBy(key::close).hasMessageContaining("EBUSY");
    stubborn.onRelease((at, length) -> 0);
    key.close();
    assertThat(stubborn.liveRegions()).isZero();
    assertThat(stubborn.violations()).isEmpty();
  }

  @ParameterizedTest
  @EnumSource(Phase.class)
  void aCheckedExceptionFromAListenerLeavesNothing(Phase failing) {
    IOException checked = new IOException("pipe closed");
    Supplier<Request> throwing =
        () ->
            Request.of(untouched(15 * MIB).address(), 15 * MIB, RW)
                .progress(
                    (phase, done, total) -> {
                      if (phase == failing) {
                        throw Teardown.rethrow(checked);
                      }
                    });
    assertThatThrownBy(() -> domain.register(throwing.get())).isSameAs(checked);
    assertThatThrownBy(domain.registerAsync(throwing.get()).result()::join).hasCause(checked);
    assertThat(device.liveRegions() + device.liveKeys()).isZero();
  }

  @ParameterizedTest
  @ValueSource(strings = {"cache", "pool", "file", "owned"})
  void aDomainThatCouldNotReleaseClosesAgain(String kind, @TempDir Path folder) throws IOException {
    switch (kind) {
      case "cache" -> domain.cache().attach(address, 4096, RW);
      case "pool" -> domain.pool(RW).take(9).close();
      case "file" ->
          domain.files().acquire(Files.write(folder.resolve("data"), new byte[9]), 0, 9).close();
      default -> domain.allocate(4096, RW);
    }
    device.onRelease((at, length) -> LibcAbi.EBUSY);
    assertThatThrownBy(domain::close).hasMessageContaining("EBUSY");
    device.onRelease((at, length) -> 0);
    domain.close();
    assertThat(device.liveRegions()).isZero();
  }

  private Request pausingIn(Phase wanted) {
    return prefaulted.progress(
        (phase, done, total) -> {
          if (phase == wanted) {
            reached.countDown();
            await(proceed);
          }
        });
  }
}
