package io.mkey4j.ksm.internal.lifecycle;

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

  /** Refuses to close something that may have to wait for the listener's own caller. */
  public static void checkOutside(Object closing) {
    if (inside()) {
      throw refusal(closing);
    }
  }

  static IllegalStateException refusal(Object closing) {
    return new IllegalStateException(
        "a progress listener or cache listener cannot close "
            + closing
            + ", which may have to wait for the listener's own caller");
  }
}
