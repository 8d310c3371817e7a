package io.mkey4j.netty.internal;

import io.mkey4j.ksm.Holder;
import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.netty.ChannelStats;
import io.mkey4j.netty.internal.card.Card;
import io.mkey4j.verbs.RdmaException;
import io.netty.buffer.ByteBufAllocator;
import io.netty.channel.Channel;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Executor;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;
import java.util.stream.Collectors;
import org.jspecify.annotations.Nullable;

/** What the channels of one {@link RdmaChannels} share. */
public final class Transport implements Holder.Source {
  private static final int MAX_THREADS = 64;
  private static final long CLOSE_MILLIS = 5000;

  final Counters counters = new Counters();

  /** Runs what may wait for firmware, the network or a disk. */
  final Executor waiting = newThreads();

  final Set<RdmaSocketChannel> channels = ConcurrentHashMap.newKeySet();

  private final @Nullable Card card;
  private final @Nullable KeyDomain owned;
  private final String whyNoCard;
  private final ByteBufAllocator allocator;

  private Transport(@Nullable Card card, @Nullable KeyDomain owned, String whyNoCard) {
    this.card = card;
    this.owned = owned;
    this.whyNoCard = whyNoCard;
    this.allocator = card == null ? ByteBufAllocator.DEFAULT : new ChannelAllocator(card.readable);
  }

  public static Transport on(KeyDomain domain) {
    return start(domain, null);
  }

  public static Transport open() {
    KeyDomain domain;
    try {
      domain = KeyDomain.open();
    } catch (RdmaException noCard) {
      return new Transport(null, null, String.valueOf(noCard.getMessage()));
    }
    try {
      return start(domain, domain);
    } catch (RuntimeException e) {
      domain.close();
      throw e;
    }
  }

  public ByteBufAllocator allocator() {
    return allocator;
  }

  public ChannelStats stats() {
    return counters.snapshot();
  }

  @Override
  public List<Holder> holders() {
    return channels.stream()
        .filter(RdmaSocketChannel::usesRdma)
        .map(RdmaSocketChannel::asHolder)
        .toList();
  }

  @Override
  public Map<String, Long> fallbacks() {
    return stats().fallbacks().entrySet().stream()
        .collect(Collectors.toMap(each -> "channel." + each.getKey(), Map.Entry::getValue));
  }

  public void close() {
    List<RdmaSocketChannel> open = List.copyOf(channels);
    open.stream().filter(Channel::isRegistered).forEach(RdmaSocketChannel::closeSoon);
    long deadline = System.nanoTime() + TimeUnit.MILLISECONDS.toNanos(CLOSE_MILLIS);
    for (RdmaSocketChannel channel : open) {
      if (channel.isRegistered()
          && !channel.eventLoop().inEventLoop()
          && !channel.eventLoop().isTerminated()) {
        channel
            .closeFuture()
            .awaitUninterruptibly(Math.max(0, deadline - System.nanoTime()), TimeUnit.NANOSECONDS);
      }
    }
    try (KeyDomain last = owned) {
      if (card != null) {
        card.domain.removeHolders(this);
        card.close();
      }
    }
  }

  @Nullable Card card() {
    return card;
  }

  String whyNoCard() {
    return whyNoCard;
  }

  private static Thread newThread(String name, Runnable work) {
    Thread thread = new Thread(null, work, name, 0, false);
    thread.setDaemon(true);
    return thread;
  }

  private static Transport start(KeyDomain domain, @Nullable KeyDomain owned) {
    Transport transport =
        new Transport(new Card(domain, work -> newThread("mkey4j-completions", work)), owned, "");
    domain.addHolders(transport);
    return transport;
  }

  private static Executor newThreads() {
    ThreadPoolExecutor threads =
        new ThreadPoolExecutor(
            MAX_THREADS,
            MAX_THREADS,
            1,
            TimeUnit.SECONDS,
            new LinkedBlockingQueue<>(),
            work -> newThread("mkey4j-channel", work));
    threads.allowCoreThreadTimeOut(true);
    return threads;
  }
}
