package io.mkey4j.spark;

import java.time.Duration;
import java.util.concurrent.Executor;
import java.util.concurrent.Future;
import java.util.concurrent.ScheduledThreadPoolExecutor;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicBoolean;
import org.apache.spark.util.ThreadUtils;

/**
 * A bounded pool in which a slow task stops counting, so that peers that do not answer cannot keep
 * every thread from those that do.
 */
final class PeerThreads implements Executor {
  private static final long SLOW_MILLIS = 500;

  private final ThreadPoolExecutor threads;
  // After closing it drops tasks, since an exception on one of these threads ends the executor.
  private final ScheduledThreadPoolExecutor timer =
      new ScheduledThreadPoolExecutor(
          1,
          ThreadUtils.namedThreadFactory("mkey4j-shuffle-timer"),
          new ThreadPoolExecutor.DiscardPolicy());

  PeerThreads(String name, int count) {
    threads = ThreadUtils.newDaemonCachedThreadPool(name, count, 60);
    timer.setRemoveOnCancelPolicy(true);
    timer.prestartCoreThread();
  }

  @Override
  public void execute(Runnable task) {
    threads.execute(
        () -> {
          AtomicBoolean decided = new AtomicBoolean();
          Future<?> slow =
              timer.schedule(
                  () -> {
                    if (decided.compareAndSet(false, true)) {
                      grow();
                    }
                  },
                  SLOW_MILLIS,
                  TimeUnit.MILLISECONDS);
          try {
            task.run();
          } finally {
            if (decided.compareAndSet(false, true)) {
              slow.cancel(false);
            } else {
              // On the timer, so that it follows the growth.
              timer.execute(this::shrink);
            }
          }
        });
  }

  /** Runs a task that does not wait again and again, until these close. */
  void every(Duration period, Runnable task) {
    Future<?> unused =
        timer.scheduleWithFixedDelay(
            task, period.toNanos(), period.toNanos(), TimeUnit.NANOSECONDS);
  }

  /** Runs what is still queued on the caller's thread, since tasks wait for it. */
  void close() {
    timer.shutdownNow();
    threads.shutdownNow().forEach(Runnable::run);
  }

  private void grow() {
    threads.setMaximumPoolSize(threads.getMaximumPoolSize() + 1);
    threads.setCorePoolSize(threads.getMaximumPoolSize());
  }

  private void shrink() {
    threads.setCorePoolSize(threads.getCorePoolSize() - 1);
    threads.setMaximumPoolSize(threads.getCorePoolSize());
  }
}
