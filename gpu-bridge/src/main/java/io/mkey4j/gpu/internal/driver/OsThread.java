package io.mkey4j.gpu.internal.driver;

import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.concurrent.Executor;
import java.util.concurrent.Executors;
import java.util.function.LongSupplier;

/**
 * Keeps several calls on one OS thread, which is what a current context or device belongs to. A
 * virtual thread can change carriers at any lock, JNA's included, so it borrows a platform thread.
 */
final class OsThread {
  private static final Executor PLATFORM =
      Executors.newCachedThreadPool(
          work -> {
            Thread thread = new Thread(work, "mkey4j-gpu-call");
            thread.setDaemon(true);
            return thread;
          });

  private OsThread() {}

  static long run(LongSupplier calls) {
    // Java 17 has no Thread.isVirtual.
    if (!Thread.currentThread().getClass().getName().equals("java.lang.VirtualThread")) {
      return calls.getAsLong();
    }
    try {
      return CompletableFuture.supplyAsync(calls::getAsLong, PLATFORM).join();
    } catch (CompletionException e) {
      throw e.getCause() instanceof RuntimeException cause ? cause : e;
    }
  }
}
