package io.mkey4j.ksm.internal.lifecycle;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.mkey4j.ksm.KeyDomain;
import java.util.ArrayDeque;
import java.util.Queue;
import java.util.concurrent.Executor;
import java.util.concurrent.Future;
import java.util.concurrent.ThreadFactory;
import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Runs tasks on one thread while they are quick, and on more while the queue stands still. So a
 * stalled task delays no other, and a burst of quick ones starts or wakes few threads. It never
 * refuses a task: at a limit on threads, the task waits.
 */
final class ElasticExecutor implements Executor {
  private static final Logger LOG = LoggerFactory.getLogger(KeyDomain.class);
  private static final long TICK_MILLIS = 2;
  private static final long BACKOFF_MILLIS = 100;
  private static final long IDLE_MILLIS = 1000;

  /** With fewer tasks finished in a tick, the threads at work are doubled. */
  private static final int PROGRESS = 4;

  private final ThreadFactory factory;
  private final int maxThreads;
  private final boolean mayUseTimer;
  private final Timer timer;
  private final Runnable work = this::work;
  private final Runnable tick = this::tick;

  @GuardedBy("this")
  private final Queue<Runnable> queue = new ArrayDeque<>();

  @GuardedBy("this")
  private int threads;

  @GuardedBy("this")
  private int busy;

  @GuardedBy("this")
  private int sleeping;

  @GuardedBy("this")
  private int finishedSinceTick;

  @GuardedBy("this")
  private boolean ticking;

  @GuardedBy("this")
  private boolean shutDown;

  /** With {@code mayUseTimer}, the timer runs the tasks itself if no thread can start at all. */
  ElasticExecutor(ThreadFactory factory, int maxThreads, Timer timer, boolean mayUseTimer) {
    this.mayUseTimer = mayUseTimer;
    this.factory = factory;
    this.maxThreads = maxThreads;
    this.timer = timer;
  }

  @Override
  public void execute(Runnable task) {
    synchronized (this) {
      queue.add(task);
      if (threads > 0) {
        // Waking a thread for each task of a burst would cost more than the tasks.
        if (sleeping > 0 && queue.size() == 1) {
          notify();
        } else {
          tickIfBehind(true);
        }
        return;
      }
      threads++;
    }
    tickIfBehind(start(1));
  }

  /** From now on an idle thread ends at once. */
  synchronized void shutDown() {
    shutDown = true;
    notifyAll();
  }

  private void tick() {
    int more;
    synchronized (this) {
      ticking = false;
      int wanted =
          finishedSinceTick >= PROGRESS || busy + sleeping < threads
              ? 0
              : Math.min(queue.size(), Math.max(1, busy));
      for (int i = Math.min(wanted, sleeping); i > 0; i--) {
        notify();
      }
      more = Math.min(Math.max(0, wanted - sleeping), maxThreads - threads);
      threads += more;
    }
    boolean started = start(more);
    for (Runnable task; !started && mayUseTimer && (task = takeIfNoThread()) != null; ) {
      run(task);
    }
    tickIfBehind(started);
  }

  private synchronized @Nullable Runnable takeIfNoThread() {
    return threads == 0 ? queue.poll() : null;
  }

  private synchronized void tickIfBehind(boolean couldStart) {
    if (!ticking && queue.size() > threads - busy - sleeping) {
      finishedSinceTick = 0;
      long delay = couldStart && threads - sleeping < maxThreads ? TICK_MILLIS : BACKOFF_MILLIS;
      try {
        Future<?> unused = timer.after(TimeUnit.MILLISECONDS.toNanos(delay), tick);
        ticking = true;
      } catch (OutOfMemoryError noThread) {
        // The next task tries again.
      }
    }
  }

  /** Starts threads that are counted already, and says whether all could start. */
  private boolean start(int count) {
    for (int left = count; left > 0; left--) {
      try {
        factory.newThread(work).start();
      } catch (OutOfMemoryError noThread) {
        synchronized (this) {
          threads -= left;
        }
        return false;
      }
    }
    return true;
  }

  private void work() {
    for (boolean ran = runNext(false); ran; ) {
      ran = runNext(true);
    }
  }

  // Apart from the loop, so that an idle thread does not refer to its last task.
  private boolean runNext(boolean finishedOne) {
    Runnable task = take(finishedOne);
    if (task != null) {
      run(task);
    }
    return task != null;
  }

  private static void run(Runnable task) {
    try {
      task.run();
    } catch (Throwable e) {
      LOG.warn("a background task failed", e);
    }
  }

  private synchronized @Nullable Runnable take(boolean finishedOne) {
    if (finishedOne) {
      busy--;
      finishedSinceTick++;
    }
    if (queue.isEmpty()) {
      awaitTask();
    }
    // A task must not inherit the interrupt of another.
    Thread.interrupted();
    if (queue.isEmpty()) {
      threads--;
      return null;
    }
    busy++;
    return queue.remove();
  }

  @GuardedBy("this")
  private void awaitTask() {
    long deadline = System.nanoTime() + TimeUnit.MILLISECONDS.toNanos(IDLE_MILLIS);
    sleeping++;
    while (queue.isEmpty() && !shutDown && deadline - System.nanoTime() > 0) {
      try {
        TimeUnit.NANOSECONDS.timedWait(this, deadline - System.nanoTime());
      } catch (InterruptedException fromAnEarlierTask) {
        // The loop's condition decides.
      }
    }
    sleeping--;
  }
}
