package io.mkey4j.verbs.internal.util;

import java.security.AccessController;
import java.security.PrivilegedAction;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/** Makes threads that keep nothing of whoever happened to need them first. */
public final class Threads {
  private Threads() {}

  /** A daemon, not yet started, with none of the caller's class loaders, thread locals or group. */
  public static Thread daemon(String name, Runnable work) {
    return detached(
        () -> {
          ThreadGroup root = Thread.currentThread().getThreadGroup();
          while (root.getParent() != null) {
            root = root.getParent();
          }
          Thread thread = new Thread(root, work, name, 0, false);
          thread.setDaemon(true);
          return thread;
        });
  }

  /** Runs work that may create threads, so that they inherit our class loader alone. */
  @SuppressWarnings(
      "removal") // Until Java 24 a new thread keeps the loaders of the stack that made it.
  public static <T extends @Nullable Object> T detached(Supplier<T> work) {
    Thread current = Thread.currentThread();
    ClassLoader callers = current.getContextClassLoader();
    current.setContextClassLoader(Threads.class.getClassLoader());
    try {
      return AccessController.doPrivileged((PrivilegedAction<T>) work::get);
    } finally {
      current.setContextClassLoader(callers);
    }
  }
}
