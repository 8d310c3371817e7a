package io.mkey4j.gpu.internal.driver;

import io.mkey4j.verbs.internal.util.Teardown;
import io.mkey4j.verbs.internal.util.Threads;
import java.util.Objects;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.concurrent.Executor;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;
import java.util.function.LongSupplier;

/**
 * Keeps several calls on one OS thread, which is what a current context or device belongs to. A
 * virtual thread can change carriers at any lock, JNA's included, so it borrows a platform thread.
 */
final class OsThread {
  private static final int MAX_THREADS = 32;
  private static final Executor PLATFORM = platformThreads();

  private OsThread() {}

  private static Executor platformThreads() {
    ThreadPoolExecutor pool =
        new ThreadPoolExecutor(
            MAX_THREADS,
            MAX_THREADS,
            1,
            TimeUnit.SECONDS,
            new LinkedBlockingQueue<>(),
            work -> Threads.daemon("mkey4j-gpu-call", work));
    pool.allowCoreThreadTimeOut(true);
    return pool;
  }

  static long run(LongSupplier calls) {
    // Java 17 has no Thread.isVirtual.
    if (!Thread.currentThread().getClass().getName().equals("java.lang.VirtualThread")) {
      return calls.getAsLong();
    }
    try {
      return CompletableFuture.supplyAsync(calls::getAsLong, PLATFORM).join();
    } catch (CompletionException e) {
      throw Teardown.rethrow(Objects.requireNonNullElse(e.getCause(), e));
    }
  }
}
