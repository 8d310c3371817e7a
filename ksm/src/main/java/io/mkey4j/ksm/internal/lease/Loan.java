package io.mkey4j.ksm.internal.lease;

import static java.util.Objects.requireNonNull;

import io.mkey4j.ksm.internal.lifecycle.Node;
import java.lang.ref.WeakReference;

/**
 * One lease's bytes on another domain. It refers to the lender weakly, since that domain refers to
 * this, and a lender that is dropped must still be found.
 */
final class Loan extends Node {
  private final WeakReference<BackedLease> lender;
  private volatile boolean retained;

  Loan(BackedLease lender) {
    this.lender = new WeakReference<>(lender);
  }

  /** Holds a reference on the lender until this ends. */
  void retainLender() {
    BackedLease whole = requireNonNull(lender.get());
    enter();
    retained = whole.tryRetain();
    exit();
    if (!retained) {
      throw new IllegalStateException("the buffer has been released");
    }
  }

  @Override
  public boolean isVisible() {
    return false;
  }

  @Override
  protected void deallocate() {
    BackedLease whole = lender.get();
    if (retained && whole != null) {
      whole.releaseAndClose();
    }
  }

  @Override
  public String toString() {
    return "a lease on another domain's buffer";
  }
}
