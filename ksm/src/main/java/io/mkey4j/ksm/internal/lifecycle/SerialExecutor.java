package io.mkey4j.ksm.internal.lifecycle;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import java.util.ArrayDeque;
import java.util.Queue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;
import org.jspecify.annotations.Nullable;

/** Runs one listener's calls on another executor, in order and one at a time. */
public final class SerialExecutor implements Executor {
  private final Executor threads;
  private final Runnable drain = this::drain;

  @GuardedBy("this")
  private final Queue<Runnable> queue = new ArrayDeque<>();

  @GuardedBy("this")
  private boolean running;

  public SerialExecutor(Executor threads) {
    this.threads = threads;
  }

  /** The task must not throw. */
  @Override
  public void execute(Runnable task) {
    synchronized (this) {
      queue.add(task);
      if (running) {
        return;
      }
      running = true;
    }
    threads.execute(drain);
  }

  /** Completes once the tasks so far have run. */
  public CompletableFuture<Void> whenDone() {
    return CompletableFuture.runAsync(() -> {}, this);
  }

  /** How many tasks have yet to start. */
  public synchronized int backlog() {
    return queue.size();
  }

  private void drain() {
    for (Runnable task = next(); task != null; task = next()) {
      task.run();
    }
  }

  private synchronized @Nullable Runnable next() {
    running = !queue.isEmpty();

    return queue.poll();
  }
}
