package io.mkey4j.ksm.internal;

/** Marks threads that are in an application's listener, where waiting on ourselves would hang. */
public final class Callbacks {
  private static final ThreadLocal<Boolean> INSIDE = ThreadLocal.withInitial(() -> false);

  private Callbacks() {}

  public static void run(Runnable listener) {
    boolean outer = INSIDE.get();
    INSIDE.set(true);
    try {
      listener.run();
    } finally {
      INSIDE.set(outer);
    }
  }

  public static boolean inside() {
    return INSIDE.get();
  }
}
