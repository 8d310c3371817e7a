package io.mkey4j.gpu.internal.ipc;

import io.mkey4j.gpu.GpuBridge;
import io.mkey4j.ksm.internal.lifecycle.Waits;
import io.mkey4j.ksm.internal.observe.LogOnce;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.internal.os.UnixSocket;
import io.mkey4j.verbs.internal.util.Threads;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.UUID;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;
import java.util.function.Consumer;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Keeps one connection to each exporter whose memory is held here, and reports when one ends. Its
 * thread runs while there is any, and is the only one to close them, since it may be polling them.
 */
final class ExporterWatch {
  private static final Logger LOG = LoggerFactory.getLogger(GpuBridge.class);

  private final Consumer<UUID> whenGone;
  private final LogOnce logged = new LogOnce();
  private final Map<UUID, Integer> users = new HashMap<>();
  private final Map<UUID, UnixSocket> connections = new HashMap<>();
  private final List<UnixSocket> unwanted = new ArrayList<>();
  private @Nullable UnixSocket wakeUp;
  private @Nullable Thread thread;

  ExporterWatch(Consumer<UUID> whenGone) {
    this.whenGone = whenGone;
  }

  /**
   * Watches an exporter until {@link #release}, through the confirmation's connection if need be.
   */
  synchronized void retain(UUID endpoint, Confirmation confirmation) {
    UnixSocket connection =
        connections.containsKey(endpoint) ? null : confirmation.takeConnection();
    if (connection != null) {
      try {
        wake();
      } catch (Throwable e) {
        connection.close();
        throw e;
      }
      connections.put(endpoint, connection);
    }
    users.merge(endpoint, 1, Integer::sum);
  }

  synchronized void release(UUID endpoint) {
    if (users.compute(endpoint, (key, count) -> count == null || count == 1 ? null : count - 1)
        == null) {
      drop(endpoint);
    }
  }

  /** Waits for the thread, which then reports no more. No lock that it needs may be held. */
  void close() {
    Thread running;
    synchronized (this) {
      List.copyOf(connections.keySet()).forEach(this::drop);
      running = thread;
    }
    // Its own thread may be the one that releases the bridge.
    if (running != null && !running.equals(Thread.currentThread())) {
      Waits.join(running);
    }
  }

  private void drop(UUID endpoint) {
    UnixSocket connection = connections.remove(endpoint);
    if (connection != null) {
      unwanted.add(connection);
      wake();
    }
  }

  private void wake() {
    if (wakeUp == null) {
      start();
      return;
    }
    try {
      wakeUp.send(new byte[1], UnixSocket.NO_DESCRIPTOR);
    } catch (RdmaException full) {
      LOG.trace("the thread that watches exporters has earlier calls to answer", full);
    }
  }

  private void start() {
    List<UnixSocket> pair = UnixSocket.pair();
    try {
      Thread started = Threads.daemon("mkey4j-gpu-imports", () -> watch(pair.get(0), pair.get(1)));
      started.start();
      thread = started;
      wakeUp = pair.get(0);
    } catch (Throwable e) {
      pair.forEach(UnixSocket::close);
      throw e;
    }
  }

  private void watch(UnixSocket waking, UnixSocket woken) {
    try (waking;
        woken) {
      for (List<UnixSocket> polled = toPoll(woken); !polled.isEmpty(); polled = toPoll(woken)) {
        awaitNews(polled, woken);
      }
    }
  }

  private void awaitNews(List<UnixSocket> polled, UnixSocket woken) {
    try {
      for (UnixSocket ready : UnixSocket.awaitAny(polled, -1)) {
        if (ready.equals(woken)) {
          woken.receive(1, false);
        } else {
          ended(ready).ifPresent(whenGone);
        }
      }
    } catch (Throwable e) {
      if (logged.isNews(e.toString())) {
        LOG.warn("exporters could not be watched, or the memory of one that has gone released", e);
      }
      LockSupport.parkNanos(TimeUnit.MILLISECONDS.toNanos(100));
    }
  }

  /** Empty when the thread is to end. */
  private synchronized List<UnixSocket> toPoll(UnixSocket woken) {
    unwanted.forEach(UnixSocket::close);
    unwanted.clear();
    if (connections.isEmpty()) {
      wakeUp = null;
      return List.of();
    }
    return Stream.concat(Stream.of(woken), connections.values().stream()).toList();
  }

  private synchronized Optional<UUID> ended(UnixSocket connection) {
    Optional<UUID> endpoint =
        connections.entrySet().stream()
            .filter(each -> each.getValue().equals(connection))
            .map(Map.Entry::getKey)
            .findAny();
    endpoint.ifPresent(this::drop);
    return endpoint;
  }
}
