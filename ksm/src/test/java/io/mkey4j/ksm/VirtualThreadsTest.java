package io.mkey4j.ksm;

import static io.mkey4j.ksm.OnRig.KIB;
import static io.mkey4j.ksm.OnRig.MIB;
import static io.mkey4j.ksm.OnRig.RW;
import static org.assertj.core.api.Assertions.assertThat;

import io.mkey4j.sim.RegionHook;
import io.mkey4j.sim.SimulatedDevice;
import io.mkey4j.testkit.ChildJvm;
import io.mkey4j.testkit.Mapping;
import io.mkey4j.testkit.ProcessResult;
import io.mkey4j.verbs.MemoryKey;
import io.mkey4j.verbs.RemoteKey;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import java.util.concurrent.locks.LockSupport;
import java.util.function.IntFunction;
import java.util.stream.Stream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * On Java 21, threads that wait in a monitor keep their carriers. If the one that they wait for has
 * parked meanwhile, as it does on a busy log, no virtual thread in the process runs again.
 */
@Tag("java21")
class VirtualThreadsTest {
  private static final String LOGBACK =
      """
      <configuration>
        <appender name="file" class="ch.qos.logback.core.FileAppender">
          <file>%s</file>
          <encoder><pattern>%%level %%logger %%message%%n</pattern></encoder>
        </appender>
        <logger name="io.mkey4j.keys" level="%s"/>
        <root level="INFO"><appender-ref ref="file"/></root>
      </configuration>
      """;

  @ParameterizedTest
  @ValueSource(strings = {"INFO", "TRACE"})
  void noWaitKeepsItsCarrier(String level, @TempDir Path folder) throws IOException {
    assertThat(Runtime.version().feature()).as("a release whose monitors pin").isEqualTo(21);
    Path log = folder.resolve("log");
    Path logback = Files.writeString(folder.resolve("logback.xml"), LOGBACK.formatted(log, level));
    ProcessResult result =
        ChildJvm.of(Bursts.class, folder.toString())
            .property("logback.configurationFile", logback.toString())
            .property("jdk.virtualThreadScheduler.parallelism", "2")
            // Object.wait would otherwise be hidden by more carriers.
            .property("jdk.virtualThreadScheduler.maxPoolSize", "2")
            // It prints the stack of any thread that parks in a monitor, also if nothing hangs.
            .property("jdk.tracePinnedThreads", "full")
            .run();
    assertThat(result.stdout() + result.stderr()).isEmpty();
    assertThat(result.exitCode()).isZero();
    String lines = Files.readString(log);
    assertThat(lines.contains("too few pages of")).as("the hugetlb warning").isTrue();
    assertThat(lines.contains("TRACE io.mkey4j.keys")).isEqualTo(level.equals("TRACE"));
  }

  /** Thousands of virtual threads log a line each, and then all want what has yet to be made. */
  static final class Bursts {
    private static final Logger LOG = LoggerFactory.getLogger("application");
    private static final int THREADS = 2000;
    private static final int ROUNDS = 2;
    private static final long PATIENCE_SECONDS = 40;
    private static final Settings SETTINGS = OnRig.CHUNKED.with("ksm.threshold", "4m");

    // No host has hugetlb pages of this size.
    private static final int MISSING_PAGE_SIZE = 4 * MIB;

    private final ExecutorService threads;
    private final SimulatedDevice card = parkingCard();
    private final SimulatedDevice otherCard = parkingCard();

    private Bursts(ExecutorService threads) {
      this.threads = threads;
    }

    public static void main(String[] arguments) throws Exception {
      // The sources are Java 17's.
      ExecutorService threads =
          (ExecutorService)
              Executors.class.getMethod("newVirtualThreadPerTaskExecutor").invoke(null);
      Path file = Files.write(Path.of(arguments[0], "blocks"), new byte[4 * MIB]);
      try (Mapping memory = Mapping.anonymous(16 * MIB)) {
        for (int round = 0; round < ROUNDS; round++) {
          new Bursts(threads).run(memory, file);
        }
      }
    }

    private void run(Mapping memory, Path file) throws Exception {
      List<SharedDomain> shares =
          burst("SharedDomain.on", i -> SharedDomain.on(card.protectionDomain(), SETTINGS));
      KeyDomain domain = shares.get(0).domain();
      KeyDomain other = KeyDomain.on(otherCard.protectionDomain(), SETTINGS);

      BufferPool pool = domain.pool(RW);
      BufferPool huge = domain.poolBuilder(RW).hugetlb(MISSING_PAGE_SIZE).build();
      List<PooledBuffer> buffers = burst("take", i -> pool.take(16 * KIB));
      burst("take without hugetlb pages", i -> huge.take(16 * KIB));
      burst("first keys", i -> read(card, buffers.get(i / 2)));
      List<Lease> loans = burst("on", i -> read(otherCard, buffers.get(i).on(other)));

      List<Lease> ranges =
          burst(
              "cache misses",
              i -> domain.cache().acquire(memory.address() + (i % 16L) * MIB, 64 * KIB, RW));
      List<Lease> blocks =
          burst("file misses", i -> domain.files().acquire(file, (i % 64L) * 64 * KIB, 4 * KIB));
      Request large = Request.of(memory.address(), memory.length(), RW);
      List<Registration> chunked =
          burst(
              "chunked registrations",
              THREADS / 40,
              i -> domain.register(i % 2 == 0 ? large : large.progress((phase, done, all) -> {})));
      assertThat(chunked.get(0).plan().strategy()).isEqualTo(Plan.Strategy.CHUNKED);

      GrantScope scope = domain.scope("client", Duration.ofDays(1));
      burst("grants in a scope", i -> read(card, scope.grant(scope.own(ranges.get(i)), RW)));

      closeAtOnce("one scope", List.of(scope));
      closeAtOnce("registrations", chunked);
      closeAtOnce("leases", Stream.concat(blocks.stream(), loans.stream().limit(100)).toList());
      closeAtOnce("pools and a domain under their leases", List.of(pool, huge, other));
      closeAtOnce("shares", shares);
      for (SimulatedDevice each : List.of(card, otherCard)) {
        assertThat(each.liveRegions() + each.liveKeys()).isZero();
        assertThat(each.violations()).isEmpty();
      }
    }

    /** Its callers give up their carriers in each registration and release. */
    private static SimulatedDevice parkingCard() {
      SimulatedDevice card = SimulatedDevice.builder().build();
      RegionHook park =
          (address, length) -> {
            LockSupport.parkNanos(200_000);
            return 0;
          };
      card.onRegister(park);
      card.onRelease(park);
      return card;
    }

    private static <K extends MemoryKey> K read(SimulatedDevice card, K key) {
      RemoteKey remote = key.remote();
      card.read(remote.rkey(), remote.iova(), 1);
      return key;
    }

    private void closeAtOnce(String what, List<? extends AutoCloseable> things) throws Exception {
      burst(
          "closing " + what,
          Math.max(THREADS, things.size()),
          i -> {
            try {
              things.get(i % things.size()).close();
              return i;
            } catch (Exception e) {
              throw new AssertionError(e);
            }
          });
    }

    private <T> List<T> burst(String what, IntFunction<T> call) throws Exception {
      return burst(what, THREADS, call);
    }

    private <T> List<T> burst(String what, int count, IntFunction<T> call) throws Exception {
      CountDownLatch start = new CountDownLatch(count);
      List<Future<T>> calls = new ArrayList<>();
      for (int i = 0; i < count; i++) {
        int number = i;
        calls.add(
            threads.submit(
                () -> {
                  start.countDown();
                  start.await();
                  LOG.info("{} {}", what, number);
                  return call.apply(number);
                }));
      }
      List<T> results = new ArrayList<>();
      for (Future<T> each : calls) {
        try {
          results.add(each.get(PATIENCE_SECONDS, TimeUnit.SECONDS));
        } catch (TimeoutException e) {
          // Closing anything could hang too.
          System.err.println("the threads hang in: " + what);
          Runtime.getRuntime().halt(1);
        }
      }
      return results;
    }
  }
}
