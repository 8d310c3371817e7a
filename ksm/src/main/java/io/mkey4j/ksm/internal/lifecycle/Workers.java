package io.mkey4j.ksm.internal.lifecycle;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.mkey4j.verbs.internal.util.Teardown;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.RejectedExecutionException;
import java.util.concurrent.ThreadFactory;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.Lock;
import java.util.concurrent.locks.LockSupport;
import java.util.concurrent.locks.ReentrantLock;
import java.util.function.IntConsumer;
import org.jspecify.annotations.Nullable;

/** A domain's threads. They start when needed, and end when idle for a second. */
public final class Workers {
  /** One piece of a batch. Worker 0 is the thread that runs the batch. */
  public interface Task {
    void run(int index, int worker);
  }

  private static final long SETTLING_NANOS = 50_000;

  private final int threads;
  private final ThreadPoolExecutor pool;

  // No monitor, since the pool parks on a lock of its own.
  private final Lock resizing = new ReentrantLock();

  public Workers(int threads, ThreadFactory factory) {
    this.threads = threads;
    pool =
        new ThreadPoolExecutor(
            threads, threads, 1, TimeUnit.SECONDS, new LinkedBlockingQueue<>(), factory);
    pool.allowCoreThreadTimeOut(true);
  }

  public int threads() {
    return threads;
  }

  /** Runs work on one of the domain's threads. */
  public void execute(Runnable work) {
    pool.execute(work);
  }

  /** Runs a wait for the application, with one more thread allowed meanwhile. */
  public void whileBlocked(Runnable wait) {
    resize(1);
    try {
      wait.run();
    } finally {
      resize(-1);
    }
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

  public void shutDown() {
    pool.shutdown();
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

  // The core size decides, and may never be above the maximum.
  private void resize(int change) {
    resizing.lock();
    try {
      int size = pool.getCorePoolSize() + change;
      pool.setMaximumPoolSize(Math.max(size, pool.getCorePoolSize()));
      pool.setCorePoolSize(size);
    } catch (OutOfMemoryError noThread) {
      // The size is set, and queued work waits for a thread.
    } finally {
      resizing.unlock();
    }
  }

  /** Helpers that have not started by the end are not waited for, so no executor can block it. */
  private static final class Batch {
    private final int count;
    private final Task task;
    private final Thread owner = Thread.currentThread();
    private final CompletableFuture<@Nullable Void> done = new CompletableFuture<>();

    @GuardedBy("this")
    private int next;

    @GuardedBy("this")
    private int running;

    @GuardedBy("this")
    private int helpers;

    @GuardedBy("this")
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
      done.join();
      synchronized (this) {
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
      if (isIdle()) {
        done.complete(null);
      }
    }

    private synchronized boolean isIdle() {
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
      running--;
    }
  }
}
