package io.mkey4j.micrometer;

import static java.util.Objects.requireNonNull;

import io.micrometer.core.instrument.MeterRegistry;
import io.micrometer.core.instrument.Tag;
import io.micrometer.core.instrument.Tags;
import io.micrometer.core.instrument.binder.MeterBinder;
import io.mkey4j.netty.ChannelStats;
import io.mkey4j.netty.RdmaChannels;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.function.Function;

/**
 * Binds the figures of {@link RdmaChannels#stats}. It needs {@code mkey4j-netty}. Safe across
 * threads.
 */
@SuppressWarnings("exports") // Only its own users need that module.
public final class ChannelMetrics implements MeterBinder, AutoCloseable {
  private final RdmaChannels channels;
  private final Tags tags;
  private final Queue<Runnable> removals = new ConcurrentLinkedQueue<>();

  /** For the only channels of their registry. */
  public ChannelMetrics(RdmaChannels channels) {
    this(channels, Tags.empty());
  }

  /** The tags tell several apart. */
  public ChannelMetrics(RdmaChannels channels, Iterable<Tag> tags) {
    this.channels = requireNonNull(channels, "channels");
    this.tags = Tags.of(requireNonNull(tags, "tags"));
  }

  /**
   * {@inheritDoc}
   *
   * @throws IllegalArgumentException if the registry has channels with the same tags, which would
   *     hide these
   */
  @Override
  public void bindTo(MeterRegistry registry) {
    Meters<ChannelStats> meters = new Meters<>(registry, tags, channels::stats, removals);
    bind(meters.with("by", "rdma"), ChannelStats::rdma);
    bind(meters.with("by", "tcp"), ChannelStats::tcp);
    meters.counter("channels.uncopied", Meters.BYTES, ChannelStats::bytesSentWithoutCopy);
    for (String cause : channels.stats().fallbacks().keySet()) {
      meters
          .with("cause", cause)
          .counter("channels.fallbacks", null, stats -> stats.fallbacks().getOrDefault(cause, 0L));
    }
  }

  /** Removes its meters from every registry. The channels stay open. Idempotent. */
  @Override
  public void close() {
    Meters.removeAll(removals);
  }

  private static void bind(
      Meters<ChannelStats> meters, Function<ChannelStats, ChannelStats.Traffic> way) {
    meters.firstGauge("channels.open", null, stats -> way.apply(stats).channels());
    meters.counter("channels.sent", Meters.BYTES, stats -> way.apply(stats).bytesSent());
    meters.counter("channels.received", Meters.BYTES, stats -> way.apply(stats).bytesReceived());
  }
}
