package io.mkey4j.ksm.internal.lifecycle;

import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;

/** Waits that an interrupt cannot cut short, and that keep the thread's interrupt status. */
public final class Waits {
  private Waits() {}

  /** Says whether the future has completed in time, in whatever way. */
  public static boolean await(CompletableFuture<?> future, long nanos) {
    long deadline = System.nanoTime() + nanos;
    boolean interrupted = false;
    while (!future.isDone() && deadline - System.nanoTime() > 0) {
      try {
        future.get(deadline - System.nanoTime(), TimeUnit.NANOSECONDS);
      } catch (InterruptedException e) {
        interrupted = true;
      } catch (ExecutionException | TimeoutException e) {
        // The loop's condition decides.
      }
    }
    restore(interrupted);
    return future.isDone();
  }

  /** Waits for a thread that is known to be ending. */
  public static void join(Thread thread) {
    boolean interrupted = false;
    while (thread.isAlive()) {
      try {
        thread.join();
      } catch (InterruptedException e) {
        interrupted = true;
      }
    }
    restore(interrupted);
  }

  private static void restore(boolean interrupted) {
    if (interrupted) {
      Thread.currentThread().interrupt();
    }
  }
}
