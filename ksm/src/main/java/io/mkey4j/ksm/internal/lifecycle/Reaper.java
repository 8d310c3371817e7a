package io.mkey4j.ksm.internal.lifecycle;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.verbs.internal.util.Threads;
import java.lang.ref.PhantomReference;
import java.lang.ref.ReferenceQueue;
import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Runs an action once an object is unreachable. Unlike a {@link java.lang.ref.Cleaner}'s, its
 * thread ends when nothing is watched.
 */
public final class Reaper {
  private static final Logger LOG = LoggerFactory.getLogger(KeyDomain.class);
  private static final long IDLE_MILLIS = 1000;
  private static final ReferenceQueue<Object> QUEUE = new ReferenceQueue<>();

  // A list of its own keeps watching cheap enough for every registration.
  @GuardedBy("Reaper.class")
  private static @Nullable Watch newest;

  @GuardedBy("Reaper.class")
  private static @Nullable Thread thread;

  @GuardedBy("Reaper.class")
  private static long nextStart = System.nanoTime();

  /** One watched object. */
  public static final class Watch extends PhantomReference<Object> {
    private final Runnable action;
    private boolean listed = true;
    private @Nullable Watch older;
    private @Nullable Watch newer;

    private Watch(Object watched, Runnable action) {
      super(watched, QUEUE);
      this.action = action;
    }

    /** Makes sure that the action does not start from now on. */
    public void cancel() {
      unlink(this);
    }
  }

  private Reaper() {}

  /** {@code action} must not refer to {@code watched}. */
  public static synchronized Watch watch(Object watched, Runnable action) {
    if (thread == null && System.nanoTime() - nextStart >= 0) {
      start();
    }
    Watch watch = new Watch(watched, action);
    watch.older = newest;
    if (newest != null) {
      newest.newer = watch;
    }
    newest = watch;
    return watch;
  }

  /** Ends the thread now if nothing is watched, rather than within a second. */
  public static void endIfIdle() {
    Thread idle;
    synchronized (Reaper.class) {
      idle = newest == null ? thread : null;
      thread = newest == null ? null : thread;
    }
    if (idle != null && !idle.equals(Thread.currentThread())) {
      idle.interrupt();
      Waits.join(idle);
    }
  }

  // At a limit on threads, work goes on and only the clean-up waits.
  @GuardedBy("Reaper.class")
  private static void start() {
    try {
      Thread started = Threads.daemon("mkey4j-reaper", Reaper::reap);
      started.start();
      thread = started;
    } catch (OutOfMemoryError noThread) {
      nextStart = System.nanoTime() + TimeUnit.MILLISECONDS.toNanos(IDLE_MILLIS);
    }
  }

  private static synchronized boolean unlink(Watch watch) {
    if (!watch.listed) {
      return false;
    }
    if (watch.older != null) {
      watch.older.newer = watch.newer;
    }
    if (watch.newer != null) {
      watch.newer.older = watch.older;
    } else {
      newest = watch.older;
    }
    watch.listed = false;
    watch.older = null;
    watch.newer = null;
    return true;
  }

  private static synchronized boolean retireIfIdle() {
    if (!Thread.currentThread().equals(thread)) {
      return true;
    }
    if (newest == null) {
      thread = null;
    }
    return newest == null;
  }

  private static void reap() {
    do {
      try {
        if (QUEUE.remove(IDLE_MILLIS) instanceof Watch watch && unlink(watch)) {
          watch.action.run();
        }
      } catch (InterruptedException wakeUp) {
        // The loop's condition decides.
      } catch (Throwable e) {
        LOG.warn("clean-up after garbage collection failed", e);
      }
    } while (!retireIfIdle());
  }
}
