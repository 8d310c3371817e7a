package io.mkey4j.ksm.internal.domain;

import static java.util.Objects.requireNonNull;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.mkey4j.ksm.PendingRegistration;
import io.mkey4j.ksm.Registration;
import io.mkey4j.ksm.internal.key.KeyContext;
import io.mkey4j.ksm.internal.lifecycle.Node;
import io.mkey4j.ksm.internal.lifecycle.Workers;
import io.mkey4j.verbs.internal.util.Teardown;
import java.util.concurrent.CancellationException;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicReference;
import java.util.function.BooleanSupplier;
import java.util.function.Function;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * The one implementation of {@link PendingRegistration}.
 *
 * <p>The first outcome counts, whether it is the work's own or imposed from outside, and closes
 * this node. The work is a call on it, so the result is completed only once the workers have
 * stopped and what they made in vain is released.
 */
final class AsyncRegistration extends Node implements PendingRegistration {
  /** How long a caller's executor may sit on the work before the domain's own threads take it. */
  private static final long PATIENCE_NANOS = TimeUnit.SECONDS.toNanos(1);

  private final Result result = new Result();
  private final Runnable settle = result::settle;
  private final KeyContext context;
  private final AtomicReference<@Nullable Function<BooleanSupplier, Registration>> work;

  @GuardedBy("this")
  private boolean decided;

  @GuardedBy("this")
  private @Nullable Registration value;

  @GuardedBy("this")
  private @Nullable Throwable failure;

  private volatile @Nullable Future<?> takeover;

  /** {@code work} registers, and stops early if its argument says so. */
  AsyncRegistration(KeyContext context, Function<BooleanSupplier, Registration> work) {
    this.context = context;
    this.work = new AtomicReference<>(work);
  }

  void start(Workers workers, @Nullable Executor callers) {
    try {
      dependOn(context.domain());
      if (callers == null || !workers.offer(callers, this::run)) {
        workers.execute(this::run);
      } else if (work.get() != null) {
        takeover = context.janitor().after(PATIENCE_NANOS, () -> takeOver(workers));
      }
    } catch (Throwable e) {
      // If it is running all the same, the caller must get the result.
      if (work.getAndSet(null) != null) {
        impose(null, e);
        context.domain().checkOpen();
        throw e;
      }
    }
  }

  @Override
  public CompletableFuture<Registration> result() {
    return result;
  }

  @Override
  public boolean cancel() {
    impose(null, new CancellationException("the registration was cancelled"));
    synchronized (this) {
      return failure instanceof CancellationException;
    }
  }

  @Override
  public boolean isVisible() {
    return false;
  }

  @Override
  protected void deallocate() {
    work.set(null);
    Future<?> timer = takeover;
    if (timer != null) {
      timer.cancel(false);
    }
    if (!context.domain().isOpen()) {
      decide(null, new IllegalStateException(context.domain() + " is closed"));
    }
    context.janitor().callbacks().execute(settle);
  }

  @Override
  public String toString() {
    return "an asynchronous registration";
  }

  private void takeOver(Workers workers) {
    try {
      workers.execute(this::run);
    } catch (Throwable e) {
      if (work.getAndSet(null) != null && decide(null, e)) {
        startClose();
      }
    }
  }

  private void run() {
    Function<BooleanSupplier, Registration> registering = work.getAndSet(null);
    if (registering == null || !tryEnter()) {
      return;
    }
    try {
      Registration made = registering.apply(() -> !isOpen() && context.domain().isOpen());
      if (!decide(made, null)) {
        made.close();
      }
    } catch (Throwable e) {
      synchronized (this) {
        if (!decide(null, e) && failure != null) {
          Teardown.suppress(failure, e);
        }
      }
    } finally {
      markClosed();
      exit();
    }
  }

  /** Asks the work to stop with this outcome, and says whether that has completed the result. */
  private boolean impose(@Nullable Registration imposed, @Nullable Throwable cause) {
    if (!decide(imposed, cause)) {
      return false;
    }
    startClose();
    boolean stopped = isDeallocated();
    if (stopped) {
      result.settle();
    }
    return stopped;
  }

  private synchronized boolean decide(@Nullable Registration made, @Nullable Throwable cause) {
    if (decided) {
      return false;
    }
    decided = true;
    value = made;
    failure = cause;
    return true;
  }

  /** Every way to complete it from outside waits for the workers, as {@code orTimeout} must. */
  private final class Result extends CompletableFuture<Registration> {
    @Override
    public boolean cancel(boolean mayInterrupt) {
      // True promises that the future is done.
      if (AsyncRegistration.this.cancel()) {
        close();
        settle();
      }
      return isCancelled();
    }

    @Override
    public boolean complete(@Nullable Registration value) {
      return impose(value, null);
    }

    @Override
    public boolean completeExceptionally(Throwable failure) {
      return impose(null, requireNonNull(failure));
    }

    @Override
    public CompletableFuture<Registration> completeAsync(
        Supplier<? extends Registration> supplier, Executor executor) {
      Object unused = supplyAsync(supplier, executor).whenComplete(AsyncRegistration.this::impose);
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

    void settle() {
      Registration made;
      Throwable cause;
      synchronized (AsyncRegistration.this) {
        made = value;
        cause = failure;
      }
      if (cause != null) {
        super.completeExceptionally(cause);
      } else {
        super.complete(made);
      }
    }
  }
}
