package io.mkey4j.ksm;

import static org.assertj.core.api.Assertions.assertThat;

import io.mkey4j.sim.SimulatedDevice;
import io.mkey4j.testkit.LogCapture;
import io.mkey4j.testkit.Mapping;
import io.mkey4j.verbs.Access;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.TimeUnit;
import java.util.function.ToIntFunction;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Fails each step of each call in turn. Nothing may be left, and the domain must still work. */
class RollbackTest {
  private static final ClassLoader INJECTOR = new FaultInjector();

  @ParameterizedTest
  @ValueSource(
      strings = {
        "direct",
        "chunked",
        "async",
        "allocate",
        "map",
        "onAll",
        "segments",
        "grant",
        "pooled",
        "auto",
        "atomic",
        "symmetric",
        "export",
        "import",
        "gather",
        "flush",
        "miss",
        "merge",
        "evict",
        "hit",
        "slot",
        "attach",
        "leaseGrant",
        "remote",
        "rkey",
        "remoteAll",
        "shared",
        "pool",
        "take",
        "bufferGrant",
        "file",
        "open"
      })
  @SuppressWarnings("unchecked")
  void aFailureAtAnyStepLeavesNothing(String call, @TempDir Path folder) throws Exception {
    Path file = Files.write(folder.resolve("data"), new byte[9000]);
    ToIntFunction<String> steps =
        (ToIntFunction<String>)
            INJECTOR
                .loadClass(EveryStep.class.getName())
                .getConstructor(Path.class)
                .newInstance(file);
    try (LogCapture quiet = LogCapture.of("io.mkey4j", org.slf4j.event.Level.ERROR)) {
      assertThat(steps.applyAsInt(call)).as("the steps that failed").isPositive();
    }
  }

  /** Runs on the library's copy. */
  public static final class EveryStep implements ToIntFunction<String> {
    private static final int SIZE = 256 << 10;
    private static final Access RW = Access.REMOTE_READ_WRITE;
    private static final List<String> POOLING = List.of("pooled", "auto", "remote", "remoteAll");
    private static final Settings SETTINGS =
        Settings.defaults()
            .with("ksm.threads", "2")
            .with("ksm.threshold", "128k")
            .with("ksm.prefault_threshold", "128k")
            .with("ksm.chunk_size", "64k")
            .with("pool.max_bytes", "64k")
            .with("cache.max_regions", "1")
            .with("cache.policy", "manual");

    private final Path file;

    public EveryStep(Path file) {
      this.file = file;
    }

    @Override
    public int applyAsInt(String call) {
      int failures = 0;
      // The first round fails nothing, and loads the classes.
      for (int step = 0; ; step++) {
        SimulatedDevice device = SimulatedDevice.builder().build();
        boolean reached;
        try (Mapping memory = Mapping.anonymous(SIZE);
            KeyDomain domain =
                KeyDomain.on(
                    device.protectionDomain(),
                    SETTINGS.with(
                        "ksm.grants",
                        call.equals("auto")
                            ? call
                            : POOLING.contains(call) ? "pooled" : "created"))) {
          Deque<AutoCloseable> open = new ArrayDeque<>();
          Callable<AutoCloseable> work = prepare(call, device, domain, memory.address(), open);
          Throwable failure = null;
          AutoCloseable result = null;
          FaultInjector.failStep(step);
          try {
            result = work.call();
          } catch (Throwable e) {
            failure = e;
          } finally {
            reached = FaultInjector.disarm();
          }
          if (failure != null) {
            failures++;
            assertThat(step).as("%s", failure).isPositive();
            assertThat(failure).hasStackTraceContaining("injected");
          }
          try {
            (result != null ? result : work.call()).close();
            while (!open.isEmpty()) {
              open.pop().close();
            }
            domain.cache().flush();
            domain.files().flush();
            assertThat(domain.stats().regions())
                .as(domain.dump())
                .isEqualTo(call.equals("flush") ? 1 : 0);

            assertThat(domain.stats().keys()).isZero();
            // Placeholders after an import, and idle pooled keys, stay until the domain closes.

            if (call.equals("import") || POOLING.contains(call)) {
              domain.close();
            }
            assertThat(device.liveRegions()).isEqualTo(domain.stats().regions());
            assertThat(device.liveKeys()).isZero();
            assertThat(device.violations()).isEmpty();
          } catch (Exception | AssertionError e) {
            throw new AssertionError("after step " + step + ": " + e, failure);
          }
        }
        if (!reached) {
          return failures;
        }
      }
    }

    private Callable<AutoCloseable> prepare(
        String call,
        SimulatedDevice device,
        KeyDomain domain,
        long address,
        Deque<AutoCloseable> open) {
      Request request = Request.of(address, SIZE, RW);
      RegistrationCache cache = domain.cache();
      Registration whole = opened(open, domain.register(request));
      BufferPool pool = opened(open, domain.pool(RW));
      Lease lease = opened(open, cache.acquire(address + SIZE - 64, 64, RW));
      if (List.of("merge", "evict", "hit").contains(call)) {
        lease.close();
        for (int warm = 0; warm < 3; warm++) {
          cache.acquire(address, 100, RW).close();
        }
      }
      byte[] token = call.equals("import") ? whole.export(RW).token() : new byte[0];
      PooledBuffer buffer =
          opened(open, pool.take(List.of("bufferGrant", "remoteAll").contains(call) ? 9 : 0));
      // With no buffer open, every arena must go.
      open.addFirst(
          () -> {
            buffer.close();
            pool.trim();
            assertThat(pool.stats().pinnedBytes()).isZero();
          });
      return switch (call) {
        case "direct" -> () -> domain.register(address, 100, RW);
        case "chunked" -> () -> domain.register(request);
        case "async" -> () -> domain.registerAsync(request).result().get(30, TimeUnit.SECONDS);
        case "allocate" -> () -> domain.allocate(SIZE, RW);
        case "map" -> () -> domain.map(file, 1, 100, Access.REMOTE_READ);
        case "onAll" -> () -> KeyDomain.registerOnAll(List.of(domain, domain), request);
        case "segments" -> () -> domain.registerSegments(request);
        case "grant", "pooled", "auto" -> () -> whole.grant(5, SIZE / 2, RW);
        case "atomic" -> whole::atomicKey;
        case "symmetric" -> () -> whole.symmetricKey(3, RW, 0);
        case "export" -> () -> whole.export(RW);
        case "import" -> () -> domain.importKey(token);
        case "gather" ->
            () -> domain.gather(List.of(Piece.of(whole, 1, 9), Piece.of(lease)), RW, 0);
        case "flush" -> () -> nothingToClose(domain.flushKey());
        case "miss", "hit" -> () -> cache.acquire(address, 100, RW);
        case "slot" -> {
          KeySlots slots = opened(open, cache.slots(1, Access.LOCAL_READ));
          yield () -> nothingToClose(slots.acquire(0, address, 100));
        }
        case "merge" -> () -> cache.acquire(address + 50, 100, RW);
        case "evict" -> () -> cache.acquire(address + 8192, 100, RW);
        case "attach" -> () -> cache.attach(address, 100, RW);
        case "leaseGrant" -> () -> lease.grant(RW);
        case "remote" -> () -> nothingToClose(lease.remote());
        case "rkey" -> () -> nothingToClose(lease.rkey());
        case "remoteAll" -> () -> nothingToClose(Lease.remoteAll(List.of(lease, buffer)));
        case "shared" -> {
          SharedBuffer shared = SharedBuffer.take(pool, 9);
          open.push(shared::release);
          yield () -> shared.lease(1, 2);
        }
        case "pool" -> () -> domain.pool(RW);
        case "take" -> () -> pool.take(100);
        case "bufferGrant" -> () -> buffer.grant(RW);
        case "file" -> () -> domain.files().acquire(file, 5, 100);
        default -> () -> KeyDomain.on(device.protectionDomain(), SETTINGS);
      };
    }

    private static AutoCloseable nothingToClose(Object result) {
      assertThat(result).isNotNull();
      return () -> {};
    }

    private static <T extends AutoCloseable> T opened(Deque<AutoCloseable> open, T resource) {
      open.push(resource);
      return resource;
    }
  }
}
