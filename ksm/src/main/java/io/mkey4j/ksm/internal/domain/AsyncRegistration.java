package io.mkey4j.ksm.internal.domain;

import io.mkey4j.ksm.PendingRegistration;
import io.mkey4j.ksm.Registration;
import io.mkey4j.verbs.internal.util.Teardown;
import java.util.concurrent.CancellationException;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicReference;
import java.util.function.BooleanSupplier;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;

/** The one implementation of {@link PendingRegistration}. */
final class AsyncRegistration implements PendingRegistration, Runnable {
  private enum State {
    QUEUED,
    RUNNING,
    CANCELLED,
    DECIDED
  }

  private final AtomicReference<State> state = new AtomicReference<>(State.QUEUED);
  private final Function<BooleanSupplier, Registration> work;
  private final CompletableFuture<Registration> result =
      new CompletableFuture<>() {
        // The default would report at once, while workers still touch the memory.
        @Override
        public boolean cancel(boolean mayInterrupt) {
          return AsyncRegistration.this.cancel();
        }
      };

  /** {@code work} registers, and stops early if its argument says so. */
  AsyncRegistration(Function<BooleanSupplier, Registration> work) {
    this.work = work;
  }

  @Override
  public void run() {
    if (!state.compareAndSet(State.QUEUED, State.RUNNING)) {
      return;
    }
    Registration made;
    try {
      made = work.apply(() -> state.get() == State.CANCELLED);
    } catch (RuntimeException | Error e) {
      result.completeExceptionally(decide() ? e : cancellation(e));
      return;
    }
    if (!decide()) {
      CancellationException cancellation = cancellation(null);
      Teardown.undo(cancellation, made::close);
      result.completeExceptionally(cancellation);
    } else if (!result.complete(made)) {
      // The caller completed the future itself, as orTimeout does, so nobody else can close this.
      made.close();
    }
  }

  @Override
  public CompletableFuture<Registration> result() {
    return result;
  }

  @Override
  public boolean cancel() {
    if (state.compareAndSet(State.QUEUED, State.CANCELLED)) {
      result.completeExceptionally(cancellation(null));
    }
    return state.compareAndSet(State.RUNNING, State.CANCELLED) || state.get() == State.CANCELLED;
  }

  private boolean decide() {
    return state.compareAndSet(State.RUNNING, State.DECIDED);
  }

  private static CancellationException cancellation(@Nullable Throwable cause) {
    CancellationException cancellation =
        new CancellationException("the registration was cancelled");
    cancellation.initCause(cause);
    return cancellation;
  }
}
