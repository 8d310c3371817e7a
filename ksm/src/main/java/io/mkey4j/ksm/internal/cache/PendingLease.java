package io.mkey4j.ksm.internal.cache;

import io.mkey4j.ksm.Lease;
import java.util.concurrent.CompletableFuture;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * The future of a miss. A caller that gives up may free the range next, so what was pinned for it
 * is withdrawn before the future shows as done.
 */
final class PendingLease extends CompletableFuture<Lease> {
  private final Runnable withdraw;
  private volatile @Nullable Object ownOutcome;
  private volatile boolean abandoned;

  PendingLease(Runnable withdraw) {
    this.withdraw = withdraw;
  }

  boolean isAbandoned() {
    return abandoned;
  }

  /** Runs the search, whose outcome is then no sign that the caller has given up. */
  Lease run(Supplier<Lease> search) {
    try {
      Lease lease = search.get();
      ownOutcome = lease;
      return lease;
    } catch (Throwable e) {
      ownOutcome = e;
      throw e;
    }
  }

  @Override
  public boolean cancel(boolean mayInterrupt) {
    abandonUnlessOwn(null);
    return super.cancel(mayInterrupt);
  }

  @Override
  public boolean complete(Lease lease) {
    abandonUnlessOwn(lease);
    return super.complete(lease);
  }

  @Override
  public boolean completeExceptionally(Throwable cause) {
    abandonUnlessOwn(cause);
    return super.completeExceptionally(cause);
  }

  private void abandonUnlessOwn(@Nullable Object outcome) {
    if (!isDone() && (outcome == null || !outcome.equals(ownOutcome))) {
      abandoned = true;
      withdraw.run();
    }
  }
}
