package io.mkey4j.netty.internal;

import io.mkey4j.netty.ChannelStats;
import io.mkey4j.netty.RdmaChannels;
import io.mkey4j.netty.internal.wire.TcpCause;
import io.netty.channel.Channel;
import java.util.Collections;
import java.util.EnumSet;
import java.util.Map;
import java.util.TreeMap;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.LongAdder;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Counts for the channels of one transport, and logs the first fallback of each cause. Safe across
 * threads.
 */
final class Counters {
  private static final Logger LOG = LoggerFactory.getLogger(RdmaChannels.class);

  private record Totals(long channels, long bytesSent, long bytesReceived)
      implements ChannelStats.Traffic {}

  private record Snapshot(
      ChannelStats.Traffic rdma,
      ChannelStats.Traffic tcp,
      long bytesSentWithoutCopy,
      Map<String, Long> fallbacks)
      implements ChannelStats {}

  /** Of RDMA, or of TCP. */
  static final class Way {
    final LongAdder channels = new LongAdder();
    final LongAdder sent = new LongAdder();
    final LongAdder received = new LongAdder();

    private Totals totals() {
      return new Totals(channels.sum(), sent.sum(), received.sum());
    }
  }

  final Way rdma = new Way();
  final Way tcp = new Way();
  final LongAdder sentWithoutCopy = new LongAdder();
  private final Map<TcpCause, Long> fallbacks = new ConcurrentHashMap<>();

  void fellBack(TcpCause cause, Channel channel, String detail) {
    if (cause != TcpCause.CLOSING && fallbacks.merge(cause, 1L, Long::sum) == 1) {
      LOG.warn(
          "{} uses TCP, because one end {} ({}). Further cases are only counted, as {}",
          channel,
          cause.description,
          detail,
          cause);
    }
  }

  ChannelStats snapshot() {
    Map<String, Long> byName = new TreeMap<>();
    for (TcpCause cause : EnumSet.complementOf(EnumSet.of(TcpCause.CLOSING))) {
      byName.put(cause.toString(), fallbacks.getOrDefault(cause, 0L));
    }
    return new Snapshot(
        rdma.totals(), tcp.totals(), sentWithoutCopy.sum(), Collections.unmodifiableMap(byName));
  }
}
