package io.mkey4j.ksm;

import static org.assertj.core.api.Assertions.assertThat;

import ch.qos.logback.classic.Level;
import ch.qos.logback.classic.LoggerContext;
import ch.qos.logback.classic.spi.ILoggingEvent;
import ch.qos.logback.core.read.ListAppender;
import io.mkey4j.sim.SimulatedDevice;
import io.mkey4j.testkit.ChildJvm;
import io.mkey4j.testkit.LogCapture;
import io.mkey4j.testkit.ProcessResult;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.MemoryKey;
import io.mkey4j.verbs.RdmaException.Reason;
import io.mkey4j.verbs.RemoteKey;
import java.io.IOException;
import java.nio.file.Path;
import java.time.Duration;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.function.Supplier;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import jdk.jfr.Recording;
import jdk.jfr.consumer.RecordedEvent;
import jdk.jfr.consumer.RecordingFile;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import org.slf4j.LoggerFactory;

class MonitoringTest extends OnRig {
  private final long address = untouched(8 * MIB).address();

  @Test
  void statsCountWhatIsPinnedWhatFailedAndTheTimeSpent() {
    SimulatedDevice device = simulate(SimulatedDevice.builder().memlock(5 * MIB));
    KeyDomain domain = domain(CHUNKED);
    Registration pool = domain.register(address, 4 * MIB, RW);
    pool.grant(0, 8, RW);
    failure(Reason.MEMLOCK, () -> domain.register(address, 2 * MIB, RW));
    device.failKeyCreation(1);
    failure(Reason.FIRMWARE, () -> pool.grant(0, 8, RW));

    DomainStats stats = domain.stats();
    pool.close();

    assertThat(List.of(stats.pinnedBytes(), stats.regions(), stats.keys(), stats.registrations()))
        .containsExactly(4L * MIB, 4L, 2L, 1L);
    assertThat(stats.failures()).isEqualTo(Map.of(Reason.MEMLOCK, 1L, Reason.FIRMWARE, 1L));
    assertThat(Phase.values())
        .allSatisfy(
            phase -> assertThat(stats.time(phase)).isPositive().isEqualTo(pool.plan().time(phase)));
    assertThat(domain.stats().releaseTime()).isGreaterThan(stats.releaseTime());
    assertThat(domain.stats().pinnedBytes()).isZero();
  }

  @Test
  void theDumpListsOpenKeysWithReasonsAndAges() {
    KeyDomain domain = domain(PLAIN);
    domain.register(Request.of(address, MIB, RW).reason("gone")).close();
    closing(domain.register(Request.of(address, MIB, RW).reason("pool"))).grant(0, 8, RW);
    closing(domain.cache().acquire(address, 4096, RW));
    org.junit.jupiter.api.Assertions.assertLinesMatch(
        Stream.of(
            "the key domain on sim: 1052672 bytes pinned in 2 regions, 1 indirect keys",
            "  Registration\\[reason=pool .*] age=\\d+\\.\\d{3}s",
            "    Grant\\[reason=grant .*] age=.*",
            "  registration pool: 1048576 bytes in 1",
            "  cache host: 4096 bytes in 1"),
        domain.dump().lines());
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void aDroppedRegistrationIsReportedOnceAndStaysRegistered(boolean sites) {
    KeyDomain domain = domain(PLAIN.with("log.leak_sites", String.valueOf(sites)));
    ListAppender<ILoggingEvent> log = appendTo("io.mkey4j.leaks", Level.WARN);
    Supplier<List<ILoggingEvent>> reports =
        () -> {
          synchronized (log) {
            return log.list.stream()
                .filter(event -> event.getFormattedMessage().contains("reason=lost-" + sites))
                .toList();
          }
        };
    domain.register(Request.of(address, MIB, RW).reason("lost-" + sites + "-closed")).close();
    RemoteKey key = domain.register(Request.of(address, MIB, RW).reason("lost-" + sites)).remote();

    collectUntil(() -> !reports.get().isEmpty());
    System.gc();

    assertThat(reports.get()).hasSize(1);
    ILoggingEvent report = reports.get().get(0);
    if (sites) {
      assertThat(Arrays.toString(report.getThrowableProxy().getStackTraceElementProxyArray()))
          .contains("aDroppedRegistration");
    } else {
      assertThat(report.getFormattedMessage()).contains("log.leak_sites");
    }
    assertThat(rig().peer().read(key.rkey(), key.iova(), 1)).hasSize(1);
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void keysAreMaskedUnlessAskedFor(boolean shown) {
    KeyDomain domain = domain(CHUNKED.with("log.show_keys", String.valueOf(shown)));
    try (LogCapture log = LogCapture.of("io.mkey4j", org.slf4j.event.Level.TRACE);
        Registration pool = domain.register(address, 2 * MIB, RW)) {
      Grant grant = pool.grant(0, 8, RW);
      String everything = log.lines() + domain.dump() + pool + grant + grant.remote();
      for (MemoryKey key : List.of(pool, grant)) {
        assertThat(everything.contains("=0x" + Integer.toHexString(key.rkey()))).isEqualTo(shown);
      }
      assertThat(everything.contains("key=0x")).isEqualTo(shown);
    }
  }

  @Test
  void oneCachesTraceIsSwitchedOnAndOffWhileItRuns() {
    KeyDomain domain = domain(PLAIN);
    OwnedMemory pool = closing(domain.allocate(MIB, RW));
    ListAppender<ILoggingEvent> log = appendTo("io.mkey4j", Level.INFO);
    var logger =
        ((LoggerContext) LoggerFactory.getILoggerFactory()).getLogger("io.mkey4j.cache.host");
    for (Level level : new Level[] {null, Level.TRACE, null}) {
      logger.setLevel(level);
      domain.cache().acquire(pool.address(), 8, RW).close();
      pool.grant(0, 8, RW).close();
    }
    assertThat(log.list).singleElement().asString().contains("cache=host event=hit");
  }

  @Test
  void flightRecorderSeesRegistrationReleaseAndEviction(@TempDir Path folder) throws IOException {
    RegistrationCache cache =
        domain(PLAIN.with("cache.policy", "manual").with("cache.max_regions", "0")).cache();
    try (Recording recording = new Recording()) {
      recording.enable("mkey4j.Wait").withThreshold(Duration.ZERO);
      recording.start();
      cache.acquire(address, 4096, RW).close();
      recording.dump(folder.resolve("events.jfr"));
    }
    List<RecordedEvent> all = RecordingFile.readAllEvents(folder.resolve("events.jfr"));
    assertThat(all)
        .filteredOn(event -> event.getEventType().getName().equals("mkey4j.Wait"))
        .extracting(event -> event.getString("kind"))
        .containsExactly("registration", "release");
    Map<String, RecordedEvent> events =
        all.stream()
            .filter(event -> event.getEventType().getName().matches("mkey4j\\.(?!Wait).*"))
            .collect(Collectors.toMap(event -> event.getEventType().getName(), event -> event));
    assertThat(events).containsOnlyKeys("mkey4j.Registration", "mkey4j.Release", "mkey4j.Eviction");
    assertThat(events.values())
        .allMatch(event -> event.getLong("address") == address && event.getLong("length") == 4096);
    assertThat(events.get("mkey4j.Registration").getString("strategy")).isEqualTo("direct");
    assertThat(events.get("mkey4j.Eviction").getString("cause")).isEqualTo("MAX_REGIONS");
  }

  @Test
  void aRuntimeWithoutFlightRecorderWorksAndNoThreadIsLeft() {
    ProcessResult result =
        ChildJvm.of(Bare.class).jvmOption("--limit-modules=java.base,java.xml,java.naming").run();
    assertThat(result.stdout().strip()).as(result.stderr()).isEqualTo("[]");
  }

  static final class Bare {
    public static void main(String[] arguments) {
      try (KeyDomain domain =
          KeyDomain.on(
              SimulatedDevice.builder().build().protectionDomain(),
              Settings.defaults().with("ksm.threads", "3"))) {
        domain.allocate(64 << 20, Access.LOCAL_WRITE).close();
      }
      System.out.println(
          Thread.getAllStackTraces().keySet().stream()
              .filter(thread -> thread.getName().startsWith("mkey4j"))
              .toList());
    }
  }

  private ListAppender<ILoggingEvent> appendTo(String name, Level level) {
    var logger = ((LoggerContext) LoggerFactory.getILoggerFactory()).getLogger(name);
    ListAppender<ILoggingEvent> appender = new ListAppender<>();
    appender.start();
    logger.addAppender(appender);
    logger.setAdditive(false);
    logger.setLevel(level);
    closing(
        () -> {
          logger.detachAppender(appender);
          logger.setAdditive(true);
          logger.setLevel(null);
        });
    return appender;
  }
}
