package io.mkey4j.verbs.internal.util;

import org.jspecify.annotations.Nullable;

/**
 * The one way to release and to undo: every step runs, whatever any of them throws.
 *
 * <p>Code that has made something puts all that follows, up to handing it over, in a {@code try}
 * that catches {@code Throwable}, calls {@link #undo} and throws again. Releasing a thing twice
 * does nothing, so an undo need not know how far the work got, and a release that failed can be
 * repeated.
 */
public final class Teardown {
  private @Nullable Throwable first;

  /** Runs every step, then throws the first failure. */
  public static void all(Runnable... steps) {
    Teardown teardown = new Teardown();
    for (Runnable step : steps) {
      teardown.run(step);
    }
    teardown.finish();
  }

  /** Undoes work after {@code failure}, which stays the one to report. */
  public static void undo(Throwable failure, Runnable step) {
    try {
      step.run();
    } catch (Throwable e) {
      suppress(failure, e);
    }
  }

  /**
   * Throws anything as it is. A listener in Kotlin or Scala may have thrown a checked exception.
   */
  @SuppressWarnings("unchecked")
  public static <T extends Throwable> RuntimeException rethrow(Throwable thrown) throws T {
    throw (T) thrown;
  }

  public static void rethrowIfAny(@Nullable Throwable failure) {
    if (failure != null) {
      throw rethrow(failure);
    }
  }

  /** Runs one step. Safe from several threads. */
  public void run(Runnable step) {
    try {
      step.run();
    } catch (Throwable e) {
      record(e);
    }
  }

  /** Throws the first failure, if there was one. */
  public synchronized void finish() {
    rethrowIfAny(first);
  }

  public synchronized void record(Throwable failure) {
    if (first == null) {
      first = failure;
    } else {
      suppress(first, failure);
    }
  }

  @SuppressWarnings("ReferenceEquality") // A throwable cannot suppress itself.
  public static void suppress(Throwable first, Throwable later) {
    if (first != later) {
      first.addSuppressed(later);
    }
  }
}
