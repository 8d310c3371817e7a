package io.mkey4j.ksm.internal.domain;

import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.ksm.internal.lifecycle.Resource;
import io.mkey4j.ksm.internal.lifecycle.Workers;
import java.time.Duration;
import java.util.concurrent.Future;
import java.util.concurrent.RejectedExecutionException;
import java.util.function.BooleanSupplier;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Runs a domain's checks once a second, for as long as there is anything to check. */
final class Housekeeping {
  private static final Logger LOG = LoggerFactory.getLogger(KeyDomain.class);
  private static final Duration INTERVAL = Duration.ofSeconds(1);

  private final Resource domain;
  private final Workers workers;
  private final BooleanSupplier checks;
  private boolean scheduled;
  private boolean requested;

  /** {@code checks} says whether there is still anything to check. */
  Housekeeping(Resource domain, Workers workers, BooleanSupplier checks) {
    this.domain = domain;
    this.workers = workers;
    this.checks = checks;
  }

  /** Comes before something is kept. */
  synchronized void request() {
    requested = true;
    if (!scheduled) {
      try {
        Future<?> unused = workers.later(INTERVAL, this::start);
        scheduled = true;
      } catch (RejectedExecutionException | OutOfMemoryError closedOrNoThread) {
        // The next request tries again.
      }
    }
  }

  // The timer has deadlines to keep.
  private void start() {
    if (!workers.offer(null, this::run)) {
      run();
    }
  }

  private void run() {
    boolean again;
    synchronized (this) {
      scheduled = false;
      again = requested;
      requested = false;
    }
    if (!domain.tryEnter()) {
      return;
    }
    try {
      again |= checks.getAsBoolean();
    } catch (Throwable e) {
      LOG.warn("the periodic check of {} failed", domain, e);
      again = true;
    } finally {
      domain.exit();
    }
    if (again) {
      synchronized (this) {
        boolean meanwhile = requested;
        request();
        requested = meanwhile;
      }
    }
  }
}
