package io.mkey4j.ksm.internal.pin;

import static java.util.Objects.requireNonNull;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.mkey4j.ksm.Phase;
import io.mkey4j.ksm.internal.lifecycle.Node;
import io.mkey4j.ksm.internal.lifecycle.SerialExecutor;
import io.mkey4j.ksm.internal.lifecycle.Waits;
import io.mkey4j.ksm.internal.lifecycle.Workers;
import io.mkey4j.ksm.internal.spi.RegistrationSpec;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.internal.numa.Placement;
import io.mkey4j.verbs.internal.util.Teardown;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;
import java.util.concurrent.TimeUnit;
import java.util.function.BooleanSupplier;
import org.jspecify.annotations.Nullable;

/** One registration under way: what may stop it, and what it has to report. */
public final class RegistrationTask {
  private static final long POLL_NANOS = TimeUnit.MILLISECONDS.toNanos(10);

  private final List<? extends Node> owners;
  private final RegistrationSpec spec;
  private final Thread caller = Thread.currentThread();
  private final @Nullable SerialExecutor progress;
  private BooleanSupplier cancelled = () -> false;
  private int expectedErrno;
  private volatile @Nullable Throwable listenerFailure;
  private volatile boolean listenerStopped;

  @GuardedBy("this")
  private Phase phase = Phase.FAULT;

  @GuardedBy("this")
  private long doneBytes;

  /** What is known of the range's pages. */
  Pages pages = Pages.FOREIGN;

  /** What has been made so far, for the undo. */
  @Nullable PinnedRange pinned;

  /** Whether a refusal now would be of a memory region. */
  boolean pinning;

  /** It stops if any of {@code owners} closes. Its listener runs on {@code callbacks}. */
  public RegistrationTask(List<? extends Node> owners, RegistrationSpec spec, Executor callbacks) {
    this.owners = owners;
    this.spec = spec.placement() != null ? spec : spec.withPlacement(Placement.ofThisThread());
    this.progress = spec.progress() == null ? null : new SerialExecutor(callbacks);
  }

  public RegistrationSpec spec() {
    return spec;
  }

  public List<? extends Node> owners() {
    return owners;
  }

  /** Says that the caller has another way if the kernel answers so, which is then no failure. */
  public RegistrationTask expecting(int errno) {
    expectedErrno = errno;
    return this;
  }

  public RegistrationTask of(Pages known) {
    pages = known;
    return this;
  }

  public RegistrationTask cancelledIf(BooleanSupplier condition) {
    cancelled = condition;
    return this;
  }

  boolean expects(RdmaException failure) {
    return expectedErrno != 0 && failure.errno() == expectedErrno;
  }

  /** Throws if the work should stop. */
  public void checkWanted() {
    checkListener();
    if (cancelled.getAsBoolean() || caller.isInterrupted()) {
      throw new RdmaException(
          RdmaException.Reason.CANCELLED,
          "registering %s bytes at 0x%x was %s"
              .formatted(
                  spec.length(),
                  spec.address(),
                  caller.isInterrupted() ? "interrupted" : "cancelled"));
    }
  }

  /** Counts finished bytes. Those of a phase that is done a second time are not reported. */
  public void advance(Phase now, long bytes) {
    if (progress == null) {
      return;
    }
    synchronized (this) {
      doneBytes = (now == phase ? doneBytes : 0) + bytes;
      phase = now;
      long done = doneBytes;
      if (done <= spec.length()) {
        progress.execute(() -> tell(now, done));
      }
    }
  }

  /**
   * Waits until the listener has heard everything, and throws what it threw. Whatever stops the
   * work ends the wait, so no close or cancel waits for the listener.
   */
  public void awaitListener(Workers workers) {
    if (progress != null) {
      CompletableFuture<Void> heard = progress.whenDone();
      workers.whileBlocked(
          () -> {
            while (!Waits.await(heard, POLL_NANOS)) {
              checkWanted();
            }
          });
      checkListener();
    }
  }

  /** Drops the calls that have not begun. */
  public void stopListener() {
    listenerStopped = true;
  }

  private void checkListener() {
    owners.forEach(Node::checkOpen);
    Throwable failure = listenerFailure;
    if (failure != null) {
      throw Teardown.rethrow(failure);
    }
  }

  private void tell(Phase now, long done) {
    try {
      if (!listenerStopped) {
        requireNonNull(spec.progress()).onProgress(now, done, spec.length());
      }
    } catch (Throwable e) {
      listenerFailure = e;
      stopListener();
    }
  }
}
