package io.mkey4j.gpu.internal.ipc;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.mkey4j.gpu.GpuBridge;
import io.mkey4j.ksm.internal.lifecycle.Waits;
import io.mkey4j.ksm.internal.observe.LogOnce;
import io.mkey4j.verbs.internal.os.UnixSocket;
import io.mkey4j.verbs.internal.util.Threads;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.UUID;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Hears from exporters which of their memory has gone, on one connection to each as a rule. Its
 * thread runs while there is any, and is the only one to close them, since it may be polling them.
 */
final class ExporterWatch {
  private static final Logger LOG = LoggerFactory.getLogger(GpuBridge.class);

  /** A connection, and the watches that rely on it. */
  private static final class Line {
    final UUID endpoint;
    final UnixSocket socket;
    final Map<Notice, Set<Watch>> watches = new HashMap<>();

    Line(UUID endpoint, UnixSocket socket) {
      this.endpoint = endpoint;
      this.socket = socket;
    }
  }

  /** Waits for the end of one token's memory. */
  final class Watch {
    private final UUID endpoint;
    private final Notice awaited;
    private final Runnable whenGone;
    private volatile boolean gone;

    @GuardedBy("ExporterWatch.this")
    private @Nullable Line line;

    private Watch(IpcToken token, Runnable whenGone) {
      this.endpoint = token.endpoint();
      this.awaited = Notice.about(token);
      this.whenGone = whenGone;
    }

    /** Takes the confirmation's connection, unless an older one serves. */
    void listenOn(Confirmation confirmation) {
      synchronized (ExporterWatch.this) {
        UnixSocket socket = line == null ? confirmation.takeConnection() : null;
        if (socket != null) {
          join(open(endpoint, socket));
        }
      }
    }

    /** It is true before {@code whenGone} runs. */
    boolean isGone() {
      return gone;
    }

    /** Idempotent. */
    void end() {
      synchronized (ExporterWatch.this) {
        Line left = line;
        Set<Watch> alike = left == null ? null : left.watches.get(awaited);
        if (left != null && alike != null && alike.remove(this) && alike.isEmpty()) {
          left.watches.remove(awaited);
          if (left.watches.isEmpty()) {
            drop(left);
          }
        }
      }
    }

    private void joinOpenLine() {
      synchronized (ExporterWatch.this) {
        Line open = byEndpoint.get(endpoint);
        if (open != null) {
          join(open);
        }
      }
    }

    @GuardedBy("ExporterWatch.this")
    private void join(Line joined) {
      line = joined;
      joined.watches.computeIfAbsent(awaited, any -> new HashSet<>()).add(this);
    }
  }

  private final LogOnce logged = new LogOnce();

  @GuardedBy("this")
  private final Map<UnixSocket, Line> lines = new HashMap<>();

  @GuardedBy("this")
  private final Map<UUID, Line> byEndpoint = new HashMap<>();

  @GuardedBy("this")
  private final List<UnixSocket> unwanted = new ArrayList<>();

  @GuardedBy("this")
  private @Nullable Doorbell doorbell;

  @GuardedBy("this")
  private @Nullable Thread thread;

  /**
   * Comes before the exporter is asked: a connection that is open by then carries every notice that
   * follows the answer.
   */
  Watch begin(IpcToken token, Runnable whenGone) {
    Watch watch = new Watch(token, whenGone);
    watch.joinOpenLine();
    return watch;
  }

  /** Waits for the thread, which then reports no more. No lock that it needs may be held. */
  void close() {
    Thread running;
    synchronized (this) {
      List.copyOf(lines.values()).forEach(this::drop);
      running = thread;
    }
    // Its own thread may be the one that releases the bridge.
    if (running != null && !running.equals(Thread.currentThread())) {
      Waits.join(running);
    }
  }

  private synchronized Line open(UUID endpoint, UnixSocket socket) {
    Line line = new Line(endpoint, socket);
    try {
      wake();
    } catch (Throwable e) {
      socket.close();
      throw e;
    }
    lines.put(socket, line);
    byEndpoint.put(endpoint, line);
    return line;
  }

  private synchronized void drop(Line line) {
    if (lines.remove(line.socket) != null) {
      byEndpoint.remove(line.endpoint, line);
      unwanted.add(line.socket);
      wake();
    }
  }

  @GuardedBy("this")
  private void wake() {
    if (doorbell != null) {
      doorbell.ring();
      return;
    }
    Doorbell made = new Doorbell();
    try {
      Thread started = Threads.daemon("mkey4j-gpu-imports", () -> watch(made));
      started.start();
      thread = started;
      doorbell = made;
    } catch (Throwable e) {
      made.close();
      throw e;
    }
  }

  private void watch(Doorbell bell) {
    try (bell) {
      for (List<UnixSocket> polled = toPoll(); !polled.isEmpty(); polled = toPoll()) {
        try {
          for (UnixSocket ready : bell.awaitAny(polled, -1)) {
            concerned(ready, Notice.receive(ready)).forEach(watch -> watch.whenGone.run());
          }
        } catch (Throwable e) {
          if (logged.isNews(e.toString())) {
            LOG.warn("listening to exporters failed, and is tried again", e);
          }
          LockSupport.parkNanos(TimeUnit.MILLISECONDS.toNanos(100));
        }
      }
    }
  }

  /** Empty when the thread is to end. */
  private synchronized List<UnixSocket> toPoll() {
    unwanted.forEach(UnixSocket::close);
    unwanted.clear();
    if (lines.isEmpty()) {
      doorbell = null;
    }
    return List.copyOf(lines.keySet());
  }

  /** Marks the watches that a notice ends. With none, the connection has ended, and so have all. */
  private synchronized List<Watch> concerned(UnixSocket socket, @Nullable Notice notice) {
    Line line = lines.get(socket);
    if (line == null) {
      return List.of();
    }
    List<Watch> ended =
        notice == null
            ? line.watches.values().stream().flatMap(Set::stream).toList()
            : List.copyOf(line.watches.getOrDefault(notice, Set.of()));
    ended.forEach(watch -> watch.gone = true);
    if (notice == null) {
      drop(line);
    }
    return ended;
  }
}
