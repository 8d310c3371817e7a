package io.mkey4j.verbs.internal.qp;

import static java.util.Objects.requireNonNull;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.mkey4j.verbs.CompletionChannel;
import io.mkey4j.verbs.Connection;
import io.mkey4j.verbs.internal.ibv.VerbsPd;
import io.mkey4j.verbs.internal.seam.CompletionEvents;
import io.mkey4j.verbs.internal.seam.Pd;
import io.mkey4j.verbs.internal.seam.WorkQueue;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.locks.ReentrantLock;

/** The one implementation of {@link CompletionChannel}. */
public final class QueueChannel implements CompletionChannel {
  final CompletionEvents events;
  private final Pd pd;
  private final Set<QueueConnection> members = ConcurrentHashMap.newKeySet();
  private final Set<Connection> ready = ConcurrentHashMap.newKeySet();
  private final Runnable lost = this::signalAll;
  private final AtomicBoolean woken = new AtomicBoolean();
  private final ReentrantLock waiting = new ReentrantLock();

  /** Connections that are open, or being opened. */
  @GuardedBy("this")
  private int users;

  private volatile boolean closed;

  public QueueChannel(Pd pd) {
    pd.loss().check();
    this.pd = pd;
    events =
        pd instanceof WorkQueue.Source source ? source.openEvents() : new VerbsEvents((VerbsPd) pd);
    pd.loss().addListener(lost);
  }

  /** The implementation behind a public channel, which must be of {@code pd}. */
  public static QueueChannel of(CompletionChannel channel, Pd pd) {
    if (requireNonNull(channel, "channel") instanceof QueueChannel ours && ours.pd.equals(pd)) {
      return ours;
    }
    throw new IllegalArgumentException(
        "the channel is not one of mkey4j's on this protection domain");
  }

  @Override
  public List<Connection> await(Duration timeout) {
    long nanos = Math.max(0, TimeUnit.NANOSECONDS.convert(requireNonNull(timeout, "timeout")));
    long start = System.nanoTime();
    waiting.lock();
    try {
      checkOpen();
      long left = nanos;
      do {
        boolean over = !ready.isEmpty() || woken.get() || Thread.currentThread().isInterrupted();
        events.await(over ? 0 : left);
        left = over || closed ? 0 : nanos - (System.nanoTime() - start);
      } while (left > 0 && ready.isEmpty());
      woken.set(false);
      List<Connection> taken = new ArrayList<>(ready);
      taken.forEach(ready::remove);
      return taken;
    } finally {
      waiting.unlock();
    }
  }

  @Override
  public void wakeUp() {
    woken.set(true);
    events.wakeUp();
  }

  @Override
  public void close() {
    synchronized (this) {
      if (closed) {
        return;
      } else if (users > 0) {
        throw new IllegalStateException(
            "the channel has " + users + " open connections: close them first");
      }
      closed = true;
    }
    pd.loss().removeListener(lost);
    wakeUp();
    waiting.lock();
    try {
      events.close();
    } finally {
      waiting.unlock();
    }
  }

  /** Comes before a connection's queue is made. */
  synchronized void retain() {
    checkOpen();
    users++;
  }

  synchronized void release() {
    users--;
  }

  void add(QueueConnection connection) {
    members.add(connection);
  }

  void remove(QueueConnection connection) {
    members.remove(connection);
    ready.remove(connection);
    release();
  }

  /** Has the connection given by the next wait. */
  void signal(Connection connection) {
    if (ready.add(connection) && !waiting.isHeldByCurrentThread()) {
      events.wakeUp();
    }
  }

  private void signalAll() {
    members.forEach(this::signal);
  }

  private void checkOpen() {
    if (closed) {
      throw new IllegalStateException("the channel is closed");
    }
  }
}
