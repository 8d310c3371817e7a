package io.mkey4j.ksm;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.mkey4j.testkit.ChildJvm;
import io.mkey4j.testkit.ProcessResult;
import io.mkey4j.testkit.Rig;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.Connection;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.RdmaException.Reason;
import io.mkey4j.verbs.RemoteKey;
import io.mkey4j.verbs.internal.os.Libc;
import io.mkey4j.verbs.internal.seam.Pd;
import io.mkey4j.verbs.internal.util.Teardown;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CancellationException;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** A device that is removed under open keys and requests, on the simulator. */
class DeviceLossTest extends OnRig {
  private static final Duration PATIENCE = Duration.ofMinutes(1);

  /** The same through the real libraries. */
  @Tag("standin")
  static class OnStandInTest extends DeviceLossTest {
    @Test
    void whatOutlivesItsDomainMakesNoCallIntoAFreedContext() {
      // glibc then overwrites what is freed, at once.
      ProcessResult result =
          ChildJvm.of(OnStandInTest.class)
              .env("MALLOC_PERTURB_", "165")
              .env("GLIBC_TUNABLES", "glibc.malloc.tcache_count=0")
              .run();
      assertThat(result.exitCode()).as(result.stdout() + result.stderr()).isZero();
    }

    @ParameterizedTest
    @ValueSource(booleans = {false, true})
    void crashedFirmwareIsALostDeviceBeforeLinuxRemovesIt(boolean byDevx) {
      KeyDomain domain = domain(CREATED);
      OwnedMemory memory = domain.allocate(8, RW);
      rig().set("CRASHED", 1);

      failure(
          Reason.DEVICE_LOST, byDevx ? () -> memory.grant(0, 8, RW) : () -> domain.allocate(8, RW));
      assertThat(domain.isLost()).isTrue();
    }

    public static void main(String[] arguments) {
      try (Rig rig = Rig.open()) {
        KeyDomain owner = KeyDomain.open();
        KeyDomain guest = KeyDomain.on(owner.protectionDomain(), PLAIN);
        guest.pool(RW).take(8).remote();
        Connection connection = Connection.open(owner.protectionDomain());
        rig.loseDevice();

        Teardown.all(owner::close, owner::close, connection::close, guest::close, guest::close);

        KeyDomain.open().close();
      }
    }
  }

  @Test
  void openRequestsAndEveryLaterCallFailWithOneReason(@TempDir Path folder) throws IOException {
    KeyDomain domain = domain(CHUNKED);
    Path file = Files.write(folder.resolve("file"), new byte[8]);
    OwnedMemory memory = domain.allocate(4 * MIB, RW);
    BufferPool pool = domain.pool(RW);
    PooledBuffer buffer = pool.take(8);
    KeySlots slots = closing(domain.cache().slots(1, Access.LOCAL_READ));
    Connection connection = closing(Connection.open(rig().pd()));
    connection.connect(connection.address());
    Map<String, Runnable> calls =
        Map.of(
            "register", () -> domain.register(memory.address(), 8, RW).close(),
            "allocate", () -> domain.allocate(8, RW).close(),
            "take", () -> pool.take(8).close(),
            "acquire", () -> domain.cache().acquire(memory.address(), 8, RW).close(),
            "slot",
                () -> {
                  slots.acquire(0, memory.address(), 8);
                  slots.release(0);
                },
            "file", () -> domain.files().acquire(file, 0, 8).close(),
            "grant", () -> buffer.grant(RW).close(),
            "gather", () -> domain.gather(List.of(Piece.of(memory)), RW, 0).close(),
            "connect", () -> Connection.open(rig().pd()).close());
    // Until the hits take no lock.
    IntStream.range(0, 3).forEach(round -> calls.values().forEach(Runnable::run));
    assertThat(domain.isLost()).isFalse();

    rig().loseDevice();
    connection.read(1, memory.remote().slice(0, 8), buffer, 0);
    connection.read(2, memory.remote().slice(0, 8), buffer, 0);

    assertThat(connection.await(PATIENCE))
        .hasSize(2)
        .allSatisfy(each -> failure(Reason.DEVICE_LOST, each::check));
    calls.forEach(
        (name, call) ->
            assertThatThrownBy(call::run, name)
                .as(name)
                .isInstanceOfSatisfying(
                    RdmaException.class,
                    e -> assertThat(e.reason()).isEqualTo(Reason.DEVICE_LOST)));
    failure(Reason.DEVICE_LOST, () -> connection.read(3, memory.remote().slice(0, 8), buffer, 0));
    assertThat(memory.view().get()).as("the bytes can still be saved").isZero();
  }

  @Test
  void aKeyThatIsBeingBoundFindsTheLoss() {
    KeyDomain domain = domain(PLAIN);
    BufferPool pool = domain.pool(RW);
    pool.take(8).grant(RW).close();
    PooledBuffer buffer = pool.take(8);

    rig().loseDevice();

    failure(Reason.DEVICE_LOST, buffer::remote);
    assertThat(domain.stats().fallbacks()).isEmpty();
  }

  @Test
  void closingGivesAllMemoryBackAndTheDeviceOpensAgain() {
    KeyDomain domain = domain(CHUNKED);
    PooledBuffer buffer = domain.pool(RW).take(8);
    buffer.remote();
    List<Long> addresses = List.of(buffer.address(), domain.allocate(4 * MIB, RW).address());
    assertThat(addresses).allMatch(Libc::isResident);

    rig().loseDevice();
    domain.close();

    assertThat(addresses).noneMatch(Libc::isResident);
    assertThat(
            List.of(domain.stats().pinnedBytes(), domain.stats().regions(), domain.stats().keys()))
        .containsOnly(0L);
    failure(Reason.DEVICE_LOST, () -> domain(PLAIN));
    Pd again = rig().newPd();
    RemoteKey key = closing(KeyDomain.on(again, PLAIN)).pool(RW).take(8).remote();
    assertThat(rig().peer(again).read(key.rkey(), key.iova(), 8)).containsOnly(0);
  }

  @Test
  void anIdleProgramIsToldAndMayCloseTheDomainThen() throws Exception {
    KeyDomain domain = domain(PLAIN);
    CompletableFuture<Reason> told =
        domain
            .whenLost()
            .thenApply(
                loss -> {
                  domain.close();
                  return loss.reason();
                });
    KeyDomain closedFirst = domain(PLAIN);
    CompletableFuture<RdmaException> never = closedFirst.whenLost();
    closedFirst.close();

    rig().loseDevice();

    assertThat(told.get(1, TimeUnit.MINUTES)).isEqualTo(Reason.DEVICE_LOST);
    assertThat(domain.isLost()).isTrue();
    assertThatThrownBy(never::join).hasCauseInstanceOf(CancellationException.class);
  }
}
