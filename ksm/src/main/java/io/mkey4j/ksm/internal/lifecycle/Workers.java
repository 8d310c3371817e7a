package io.mkey4j.ksm.internal.lifecycle;

import io.mkey4j.verbs.internal.util.Teardown;
import io.mkey4j.verbs.internal.util.Threads;
import java.time.Duration;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Executor;
import java.util.concurrent.Future;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.RejectedExecutionException;
import java.util.concurrent.ScheduledThreadPoolExecutor;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.locks.LockSupport;
import java.util.function.BooleanSupplier;
import java.util.function.IntConsumer;
import org.jspecify.annotations.Nullable;

/** A domain's threads. They start when needed, and end when idle for a second. */
public final class Workers {
  /** One piece of a batch. Worker 0 is the thread that runs the batch. */
  public interface Task {
    void run(int index, int worker);
  }

  private static final AtomicInteger THREAD_NUMBER = new AtomicInteger();
  private static final long SETTLING_NANOS = 50_000;

  private final int threads;
  private final ThreadPoolExecutor pool;
  private final ScheduledThreadPoolExecutor timer;
  private final Set<Thread> started = ConcurrentHashMap.newKeySet();

  public Workers(int threads) {
    this.threads = threads;
    pool =
        new ThreadPoolExecutor(
            threads, threads, 1, TimeUnit.SECONDS, new LinkedBlockingQueue<>(), this::newThread);
    pool.allowCoreThreadTimeOut(true);
    timer = new ScheduledThreadPoolExecutor(1, this::newThread);
    timer.setKeepAliveTime(1, TimeUnit.SECONDS);
    timer.allowCoreThreadTimeOut(true);
    timer.setRemoveOnCancelPolicy(true);
  }

  public int threads() {
    return threads;
  }

  /** Runs work on one of the domain's threads. */
  public void execute(Runnable work) {
    pool.execute(work);
  }

  /** Runs something brief after a while, unless the result is cancelled or the domain closes. */
  public Future<?> later(Duration delay, Runnable work) {
    return timer.schedule(work, delay.toNanos(), TimeUnit.NANOSECONDS);
  }

  /** Says whether work was taken. A busy executor, or a limit on threads, is no failure. */
  public boolean offer(@Nullable Executor callers, Runnable work) {
    try {
      (callers != null ? callers : pool).execute(work);
      return true;
    } catch (RejectedExecutionException busy) {
      return false;
    } catch (OutOfMemoryError noThread) {
      if (callers != null) {
        throw noThread;
      }
      pool.remove(work);
      return false;
    }
  }

  /**
   * Runs tasks 0 to {@code count - 1} from a shared queue, on this thread and on helpers. The first
   * failure stops new tasks and is thrown, but only once no task is running.
   */
  public void forEach(@Nullable Executor callers, int count, Task task) {
    Batch batch = new Batch(count, task);
    try {
      callHelpers(callers, batch);
    } catch (Throwable cannotStart) {
      batch.fail(cannotStart);
    }
    batch.finish();
  }

  /** As {@link #forEach}, but every task runs whatever fails, even if no helper can start. */
  public void forEachRegardless(@Nullable Executor callers, int count, IntConsumer task) {
    Teardown teardown = new Teardown();
    Batch batch = new Batch(count, (index, worker) -> teardown.run(() -> task.accept(index)));
    try {
      callHelpers(callers, batch);
    } catch (Throwable cannotStart) { // This thread does it all.
    }
    batch.finish();
    teardown.finish();
  }

  /** Ends the threads, waiting briefly: one may still be in an application's callback. */
  public void shutDown() {
    pool.shutdown();
    timer.shutdownNow();
    long deadline = System.nanoTime() + TimeUnit.SECONDS.toNanos(1);
    try {
      for (Thread thread : started) {
        if (!thread.equals(Thread.currentThread())) {
          TimeUnit.NANOSECONDS.timedJoin(thread, deadline - System.nanoTime());
        }
      }
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
    }
  }

  private void callHelpers(@Nullable Executor callers, Batch batch) {
    int before = pool.getPoolSize();
    for (int helper = 1; helper < Math.min(threads, batch.count); helper++) {
      if (!offer(callers, batch::help)) {
        break;
      }
    }
    // A thread that has just started may be queued on this one's processor, and stay there for
    // 10 ms while another is idle. After a short sleep the kernel has parted them.
    if (pool.getPoolSize() > before) {
      LockSupport.parkNanos(SETTLING_NANOS);
    }
  }

  private Thread newThread(Runnable work) {
    Thread thread = Threads.daemon("mkey4j-worker-" + THREAD_NUMBER.incrementAndGet(), work);
    started.removeIf(each -> each.getState() == Thread.State.TERMINATED);
    started.add(thread);
    return thread;
  }

  /** Helpers that have not started by the end are not waited for, so no executor can block it. */
  private static final class Batch {
    private final int count;
    private final Task task;
    private final Thread owner = Thread.currentThread();
    // Made beforehand, so that no failure can come between the work and the wait.
    private final BooleanSupplier idle = this::isIdle;
    private int next;
    private int running;
    private int helpers;
    private @Nullable Throwable failure;

    Batch(int count, Task task) {
      this.count = count;
      this.task = task;
    }

    void help() {
      work(Thread.currentThread().equals(owner) ? 0 : nextWorker());
    }

    void finish() {
      work(0);
      synchronized (this) {
        Monitors.await(this, idle);
        if (failure != null) {
          throw Teardown.rethrow(failure);
        }
      }
    }

    synchronized void fail(Throwable cause) {
      if (failure == null) {
        failure = cause;
      }
    }

    private void work(int worker) {
      for (int index = claim(); index >= 0; index = claim()) {
        try {
          task.run(index, worker);
        } catch (Throwable e) {
          fail(e);
        } finally {
          finished();
        }
      }
    }

    private boolean isIdle() {
      return running == 0;
    }

    private synchronized int nextWorker() {
      return ++helpers;
    }

    private synchronized int claim() {
      if (failure != null || next == count) {
        return -1;
      }
      running++;
      return next++;
    }

    private synchronized void finished() {
      if (--running == 0) {
        notifyAll();
      }
    }
  }
}
