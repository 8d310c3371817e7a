package io.mkey4j.ksm.internal.domain;

import static java.util.Objects.requireNonNull;

import io.mkey4j.ksm.PendingRegistration;
import io.mkey4j.ksm.Registration;
import io.mkey4j.ksm.internal.lifecycle.Callbacks;
import io.mkey4j.ksm.internal.lifecycle.Workers;
import io.mkey4j.verbs.internal.util.Teardown;
import java.time.Duration;
import java.util.Set;
import java.util.concurrent.CancellationException;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;
import java.util.concurrent.Future;
import java.util.function.BooleanSupplier;
import java.util.function.Function;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * The one implementation of {@link PendingRegistration}.
 *
 * <p>It is queued, running or decided, and anyone may ask it to stop with an outcome of their own.
 * Whoever takes it to decided completes the result: the asker if it was queued, and otherwise its
 * own thread, once the workers have stopped and what they made is released.
 */
final class AsyncRegistration implements PendingRegistration {
  /** How long a caller's executor may sit on the work before the domain's own threads take it. */
  private static final Duration PATIENCE = Duration.ofSeconds(1);

  private enum State {
    QUEUED,
    RUNNING,
    DECIDED
  }

  /** What the result is to be: a failure, or else a value. */
  private record Outcome(@Nullable Registration value, @Nullable Throwable failure) {}

  private final Result result = new Result();
  private final Set<AsyncRegistration> undecided;
  private @Nullable Function<BooleanSupplier, Registration> work;
  private State state = State.QUEUED;
  private @Nullable Thread runner;
  private @Nullable Future<?> takeover;
  private volatile @Nullable Outcome imposed;

  /**
   * One that is in {@code undecided} from its start until it is decided.
   *
   * @param work registers, and stops early if its argument says so
   */
  AsyncRegistration(
      Function<BooleanSupplier, Registration> work, Set<AsyncRegistration> undecided) {
    this.work = work;
    this.undecided = undecided;
  }

  void start(Workers workers, @Nullable Executor callers) {
    undecided.add(this);
    try {
      if (callers == null || !workers.offer(callers, this::run)) {
        workers.execute(this::run);
        return;
      }
      synchronized (this) {
        if (state == State.QUEUED) {
          takeover = workers.later(PATIENCE, () -> takeOver(workers));
        }
      }
    } catch (Throwable e) {
      // If it is running all the same, the caller must get the result.
      if (failIfQueued(e)) {
        throw e;
      }
    }
  }

  /** Says whether it was still queued. */
  boolean failIfQueued(Throwable failure) {
    Outcome outcome = new Outcome(null, failure);
    synchronized (this) {
      if (state != State.QUEUED) {
        return false;
      }
      decide();
    }
    result.settle(outcome);
    return true;
  }

  @Override
  public CompletableFuture<Registration> result() {
    return result;
  }

  @Override
  public boolean cancel() {
    impose(new Outcome(null, new CancellationException("the registration was cancelled")));
    Outcome outcome = imposed;
    return outcome != null && outcome.failure instanceof CancellationException;
  }

  private void takeOver(Workers workers) {
    try {
      workers.execute(this::run);
    } catch (Throwable e) {
      failIfQueued(e);
    }
  }

  private void run() {
    Function<BooleanSupplier, Registration> registering;
    synchronized (this) {
      if (state != State.QUEUED) {
        return;
      }
      registering = requireNonNull(work);
      state = State.RUNNING;
      runner = Thread.currentThread();
    }
    Registration made = null;
    Throwable failure = null;
    try {
      made = registering.apply(() -> imposed != null);
    } catch (Throwable e) {
      failure = e;
    }
    synchronized (this) {
      decide();
    }
    Outcome outcome = imposed;
    if (outcome == null) {
      result.settle(made, failure);
      return;
    }
    try {
      if (made != null) {
        made.close();
      }
    } catch (Throwable e) {
      failure = e;
    }
    if (outcome.failure != null && failure != null) {
      Teardown.suppress(outcome.failure, failure);
    }
    result.settle(outcome);
  }

  /** Asks the work to stop with this outcome, and says whether that has completed the result. */
  private boolean impose(Outcome outcome) {
    synchronized (this) {
      if (state == State.DECIDED || imposed != null) {
        return false;
      }
      imposed = outcome;
      if (state == State.RUNNING) {
        return false;
      }
      decide();
    }
    result.settle(outcome);
    return true;
  }

  private void decide() {
    state = State.DECIDED;
    work = null;
    undecided.remove(this);
    if (takeover != null) {
      takeover.cancel(false);
    }
  }

  private synchronized boolean isOwnThread() {
    return Thread.currentThread().equals(runner);
  }

  /** Every way to complete it from outside waits for the workers, as {@code orTimeout} must. */
  private final class Result extends CompletableFuture<Registration> {
    @Override
    public boolean cancel(boolean mayInterrupt) {
      // True promises that the future is done. A listener cannot wait for that.
      if (AsyncRegistration.this.cancel() && !Callbacks.inside() && !isOwnThread()) {
        Object unused = handle((value, failure) -> null).join();
      }
      return isCancelled();
    }

    @Override
    public boolean complete(@Nullable Registration value) {
      return impose(new Outcome(value, null));
    }

    @Override
    public boolean completeExceptionally(Throwable failure) {
      return impose(new Outcome(null, requireNonNull(failure)));
    }

    @Override
    public CompletableFuture<Registration> completeAsync(
        Supplier<? extends Registration> supplier, Executor executor) {
      Object unused =
          supplyAsync(supplier, executor)
              .whenComplete((value, failure) -> impose(new Outcome(value, failure)));
      return this;
    }

    @Override
    public void obtrudeValue(@Nullable Registration value) {
      if (isDone()) {
        super.obtrudeValue(value);
      } else {
        complete(value);
      }
    }

    @Override
    public void obtrudeException(Throwable failure) {
      if (isDone()) {
        super.obtrudeException(failure);
      } else {
        completeExceptionally(failure);
      }
    }

    void settle(Outcome outcome) {
      settle(outcome.value, outcome.failure);
    }

    void settle(@Nullable Registration value, @Nullable Throwable failure) {
      if (failure != null) {
        super.completeExceptionally(failure);
      } else {
        super.complete(value);
      }
    }
  }
}
