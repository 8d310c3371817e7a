package io.mkey4j.ksm.internal.pin;

import io.mkey4j.ksm.Phase;
import io.mkey4j.ksm.ProgressListener;
import io.mkey4j.ksm.internal.lifecycle.Callbacks;
import io.mkey4j.ksm.internal.lifecycle.Resource;
import io.mkey4j.ksm.internal.spi.RegistrationSpec;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.internal.numa.Placement;
import java.util.function.BooleanSupplier;
import org.jspecify.annotations.Nullable;

/** One registration under way: what may stop it, and what it has to report. */
public final class RegistrationTask {

  private final Resource domain;
  private final RegistrationSpec spec;
  private final BooleanSupplier cancelled;
  private final Thread caller = Thread.currentThread();
  private Phase phase = Phase.FAULT;
  private long doneBytes;
  private int expectedErrno;

  /** What is known of the range's pages. */
  Pages pages = Pages.FOREIGN;

  /** What has been made so far, for the undo. */
  @Nullable PinnedRange pinned;

  /** Whether a refusal now would be of a memory region. */
  boolean pinning;

  public RegistrationTask(Resource domain, RegistrationSpec spec, BooleanSupplier cancelled) {
    this.domain = domain;
    this.spec = spec.placement() != null ? spec : spec.withPlacement(Placement.ofThisThread());
    this.cancelled = cancelled;
  }

  RegistrationSpec spec() {
    return spec;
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

  boolean expects(RdmaException failure) {
    return expectedErrno != 0 && failure.errno() == expectedErrno;
  }

  /** Throws if the work should stop. */
  public void checkWanted() {
    domain.checkOpen();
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
    ProgressListener listener = spec.progress();
    if (listener == null) {
      return;
    }
    synchronized (this) {
      doneBytes = (now == phase ? doneBytes : 0) + bytes;
      phase = now;
      if (doneBytes > spec.length()) {
        return;
      }
      Callbacks.run(() -> listener.onProgress(now, doneBytes, spec.length()));
    }
  }
}
