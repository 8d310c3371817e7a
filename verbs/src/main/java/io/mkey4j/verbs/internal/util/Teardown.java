package io.mkey4j.verbs.internal.util;

import org.jspecify.annotations.Nullable;

/** Releases a group of things, going on past failures and keeping them all. */
public final class Teardown {
  private @Nullable RuntimeException first;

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
    } catch (RuntimeException e) {
      suppress(failure, e);
    }
  }

  /** Runs one step. Safe from several threads. */
  public void run(Runnable step) {
    try {
      step.run();
    } catch (RuntimeException e) {
      record(e);
    }
  }

  /** Throws the first failure, if there was one. */
  public synchronized void finish() {
    if (first != null) {
      throw first;
    }
  }

  private synchronized void record(RuntimeException failure) {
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
