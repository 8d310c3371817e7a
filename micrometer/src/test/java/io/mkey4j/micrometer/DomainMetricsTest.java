package io.mkey4j.micrometer;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.micrometer.core.instrument.MeterRegistry;
import io.micrometer.core.instrument.Tags;
import io.micrometer.core.instrument.simple.SimpleMeterRegistry;
import io.mkey4j.ksm.BufferPool;
import io.mkey4j.ksm.Grant;
import io.mkey4j.ksm.GrantScope;
import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.ksm.OwnedMemory;
import io.mkey4j.ksm.PooledBuffer;
import io.mkey4j.ksm.Settings;
import io.mkey4j.netty.RdmaChannels;
import io.mkey4j.sim.SimulatedDevice;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.Completion;
import io.mkey4j.verbs.Connection;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.RemoteKey;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.TimeUnit;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;

class DomainMetricsTest {
  private static final Duration PATIENCE = Duration.ofMinutes(1);
  private final MeterRegistry registry = new SimpleMeterRegistry();
  private final SimulatedDevice device =
      SimulatedDevice.builder().devx(false).memlock(8 << 20).build();
  private final KeyDomain domain = KeyDomain.on(device.protectionDomain(), Settings.defaults());

  @AfterEach
  void close() {
    domain.close();
  }

  @Test
  void channelsHaveMetersAndACommonTagHidesNoSecondSet() {
    MeterRegistry tagged = new SimpleMeterRegistry();
    tagged.config().commonTags("application", "store");
    try (KeyDomain own =
            KeyDomain.on(
                SimulatedDevice.builder().build().protectionDomain(), Settings.defaults());
        RdmaChannels channels = RdmaChannels.on(own);
        ChannelMetrics ofChannels = new ChannelMetrics(channels);
        DomainMetrics ofDomain = new DomainMetrics(own)) {
      ofChannels.bindTo(tagged);
      ofDomain.bindTo(tagged);

      assertThat(tagged.get("mkey4j.channels.fallbacks").functionCounters()).hasSize(5);
      assertThat(tagged.get("mkey4j.channels.sent").tag("by", "rdma").functionCounter().count())
          .isZero();
      assertThatIllegalArgumentException()
          .isThrownBy(() -> new ChannelMetrics(channels).bindTo(tagged));
      assertThatIllegalArgumentException().isThrownBy(() -> new DomainMetrics(own).bindTo(tagged));
    }
    assertThat(tagged.getMeters()).isEmpty();
  }

  @Test
  void aNamedPoolHasMetersWhileItIsOpen() {
    new DomainMetrics(domain, Tags.empty(), Duration.ZERO).bindTo(registry);
    try (BufferPool pool = domain.poolBuilder(Access.REMOTE_READ).name("replies").build();
        PooledBuffer buffer = pool.take(100)) {
      assertThat(value("pool.used")).isEqualTo(100);
      assertThat(value("pools.used", "pool", "replies")).isEqualTo(100);
      assertThat(registry.get("mkey4j.pool.growing").functionTimer().count()).isEqualTo(1);
      assertThat(value("pool.growing.max")).isPositive();
    }
    assertThat(value("pool.used")).isZero();
    assertThat(registry.find("mkey4j.pools.used").meters()).isEmpty();
  }

  @Test
  void theMetersFollowWhatTheDomainDoes() {
    new DomainMetrics(domain, Tags.empty(), Duration.ZERO).bindTo(registry);
    // A registry must keep its meters working when nobody else refers to the binder.
    System.gc();
    try (BufferPool pool = domain.pool(Access.REMOTE_READ_WRITE);
        PooledBuffer buffer = pool.take(100);
        GrantScope scope = domain.scope("client", PATIENCE);
        Connection connection = Connection.open(domain.protectionDomain())) {
      connection.connect(connection.address());
      Grant grant = scope.grant(buffer, Access.REMOTE_READ_WRITE);
      RemoteKey key = grant.remote();
      connection.read(1, key.slice(0, 30), buffer, 50);
      connection.write(2, buffer, 0, key.slice(50, 7));
      connection.await(PATIENCE).forEach(Completion::check);
      grant.close();
      connection.read(3, key, buffer, 0);
      connection.await(PATIENCE);
      domain.cache().acquire(ByteBuffer.allocateDirect(8), Access.LOCAL_READ).close();
      domain.scope("late", Duration.ofNanos(1)).whenEnded().join();
      assertThatThrownBy(() -> domain.allocate(16 << 20, Access.LOCAL_WRITE))
          .isInstanceOf(RdmaException.class);

      assertThat(value("pinned", "device", "sim"))
          .isEqualTo((double) domain.stats().pinnedBytes())
          .isPositive();
      assertThat(value("pool.pinned")).isEqualTo(2 << 20);
      assertThat(value("pool.used")).isEqualTo(100);
      assertThat(value("budget.size", "limit", "memlock")).isEqualTo(8 << 20);
      assertThat(value("budget.held", "limit", "memlock")).isEqualTo((double) device.pinnedBytes());
      assertThat(value("transferred", "operation", "read")).isEqualTo(30);
      assertThat(value("transferred", "operation", "write")).isEqualTo(7);
      assertThat(
              List.of(
                  value("scopes.open"),
                  value("scopes.expired"),
                  value("connections.open"),
                  value("pool.buffers"),
                  value("keys.made"),
                  value("keys.revoked"),
                  value("cache.misses", "cache", "host"),
                  value("connections.broken", "reason", "access_refused"),
                  value("failures", "reason", "memlock"),
                  value("fallbacks", "kind", "own_region")))
          .containsOnly(1.0);
      assertThat(registry.get("mkey4j.keys.made").functionTimer().totalTime(TimeUnit.NANOSECONDS))
          .isPositive();
    }
    assertThat(List.of(value("scopes.open"), value("connections.open"), value("pool.pinned")))
        .containsOnly(0.0);
  }

  @Test
  void aSecondDomainNeedsItsOwnTagsAndClosingRemovesTheMeters() {
    try (KeyDomain other = KeyDomain.on(device.newProtectionDomain(), Settings.defaults());
        OwnedMemory memory = other.allocate(1 << 20, Access.LOCAL_WRITE);
        DomainMetrics first = new DomainMetrics(domain, Tags.of("tenant", "a"));
        DomainMetrics second = new DomainMetrics(other, Tags.of("tenant", "b"))) {
      first.bindTo(registry);
      assertThatIllegalArgumentException()
          .isThrownBy(() -> new DomainMetrics(other, Tags.of("tenant", "a")).bindTo(registry))
          .withMessageContaining("a tag of its own");
      second.bindTo(registry);
      assertThat(value("pinned", "tenant", "a")).isZero();
      assertThat(value("pinned", "tenant", "b")).isEqualTo(1 << 20);
    }
    assertThat(registry.getMeters()).isEmpty();
  }

  private double value(String name, String... tags) {
    return registry.get("mkey4j." + name).tags(tags).meter().measure().iterator().next().getValue();
  }
}
