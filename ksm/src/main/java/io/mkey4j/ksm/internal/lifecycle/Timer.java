package io.mkey4j.ksm.internal.lifecycle;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import java.util.Comparator;
import java.util.NavigableSet;
import java.util.TreeSet;
import java.util.concurrent.Future;
import java.util.concurrent.FutureTask;
import java.util.concurrent.ThreadFactory;
import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;

/**
 * Runs brief tasks after a delay, on a thread that ends when it has none.
 *
 * <p>Callers may hold a monitor. The JDK's scheduled executor parks on a lock, which would then pin
 * a virtual thread on Java 21.
 */
final class Timer {
  private static final long IDLE_NANOS = TimeUnit.SECONDS.toNanos(1);

  private final ThreadFactory factory;
  private final long origin = System.nanoTime();

  @GuardedBy("this")
  private final NavigableSet<Task> tasks =
      new TreeSet<>(
          Comparator.<Task>comparingLong(task -> task.due).thenComparingLong(task -> task.number));

  @GuardedBy("this")
  private long lastNumber;

  @GuardedBy("this")
  private boolean hasThread;

  @GuardedBy("this")
  private boolean shutDown;

  private final class Task extends FutureTask<@Nullable Void> {
    final long due;
    final long number;

    Task(Runnable work, long due, long number) {
      super(work, null);
      this.due = due;
      this.number = number;
    }

    @Override
    protected void done() {
      remove(this);
    }
  }

  Timer(ThreadFactory factory) {
    this.factory = factory;
  }

  /** If no thread can start it throws, and the work waits for the next call's. */
  synchronized Future<?> after(long nanos, Runnable work) {
    Task task = new Task(work, now() + nanos, ++lastNumber);
    tasks.add(task);
    if (!hasThread) {
      factory.newThread(this::work).start();
      hasThread = true;
    } else if (tasks.first().equals(task)) {
      notifyAll();
    }
    return task;
  }

  /** From now on the thread ends as soon as there is no task. */
  synchronized void shutDown() {
    shutDown = true;
    notifyAll();
  }

  private synchronized void remove(Task task) {
    if (tasks.remove(task) && tasks.isEmpty()) {
      notifyAll();
    }
  }

  private void work() {
    while (runNext()) {
      // Apart from the loop, so that the idle thread does not refer to its last task.
    }
  }

  private boolean runNext() {
    Task task = take();
    if (task != null) {
      task.run();
    }
    return task != null;
  }

  private synchronized @Nullable Task take() {
    long idleUntil = now() + IDLE_NANOS;
    while (true) {
      long left = (!tasks.isEmpty() ? tasks.first().due : shutDown ? 0 : idleUntil) - now();
      if (left <= 0) {
        hasThread = !tasks.isEmpty();
        return tasks.pollFirst();
      }
      try {
        TimeUnit.NANOSECONDS.timedWait(this, left);
      } catch (InterruptedException ignored) {
        // The tasks decide.
      }
    }
  }

  private long now() {
    return System.nanoTime() - origin;
  }
}
