package io.mkey4j.ksm.internal.domain;

import static java.util.Objects.requireNonNull;

import io.mkey4j.ksm.Grant;
import io.mkey4j.ksm.GrantScope;
import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.ksm.Lease;
import io.mkey4j.ksm.Registration;
import io.mkey4j.ksm.internal.key.TrackedGrant;
import io.mkey4j.ksm.internal.lease.BackedLease;
import io.mkey4j.ksm.internal.lifecycle.Resource;
import io.mkey4j.ksm.internal.lifecycle.Workers;
import io.mkey4j.ksm.internal.observe.DomainCounters;
import io.mkey4j.ksm.internal.observe.KeyLog;
import io.mkey4j.ksm.internal.observe.LogOnce;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.internal.util.Teardown;
import io.mkey4j.verbs.internal.util.Text;
import java.time.Duration;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Future;
import java.util.concurrent.RejectedExecutionException;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * The one implementation of {@link GrantScope}. Its keys are its dependents.
 *
 * <p>Renewing only moves the deadline: the timer finds that out when it fires, and waits again. It
 * revokes the keys itself, and leaves the application's code to a worker, so that no scope delays
 * another.
 */
final class Scope extends Resource implements GrantScope {
  private static final Logger LOG = LoggerFactory.getLogger(KeyDomain.class);
  private static final Duration LONGEST = Duration.ofDays(36_500);
  private static final Duration RETRY = Duration.ofSeconds(1);

  private final String name;
  private final long timeoutNanos;
  private final int maxKeys;
  private final Workers workers;
  private final DomainCounters counters;
  private final CompletableFuture<Void> ended = new CompletableFuture<>();

  // Taken before the monitor. It guards what follows.
  private final Object lock = new Object();
  private final Deque<AutoCloseable> owned = new ArrayDeque<>(0);
  private long deadline;
  private int making;
  private boolean expired;
  private @Nullable Future<?> timer;

  Scope(String name, Duration timeout, int maxKeys, Workers workers, DomainCounters counters) {
    requireNonNull(name, "name");
    if (requireNonNull(timeout, "timeout").isNegative() || timeout.isZero() || maxKeys < 1) {
      throw new IllegalArgumentException(
          "a scope's timeout and its limit on keys must be positive, not %s and %s"
              .formatted(timeout, maxKeys));
    }
    this.name = name;
    this.timeoutNanos = (timeout.compareTo(LONGEST) < 0 ? timeout : LONGEST).toNanos();
    this.maxKeys = maxKeys;
    this.workers = workers;
    this.counters = counters;
    this.deadline = System.nanoTime() + timeoutNanos;
    counters.scopeOpened();
  }

  /** Comes once it depends on its domain. */
  void start() {
    checkIn(Duration.ofNanos(timeoutNanos));
  }

  @Override
  public Grant grant(Lease lease, long offset, long length, Access access) {
    BackedLease ours = BackedLease.of(lease);
    return adopt(() -> ours.grant(offset, length, access));
  }

  @Override
  public Grant grant(Registration registration, long offset, long length, Access access) {
    requireNonNull(registration, "registration");
    return adopt(() -> registration.grant(offset, length, access));
  }

  @Override
  public <T extends AutoCloseable> T own(T resource) {
    requireNonNull(resource, "resource");
    try {
      synchronized (lock) {
        checkInTime();
        owned.push(resource);
      }
      return resource;
    } catch (Throwable e) {
      Teardown.undo(e, () -> closeOwned(resource));
      throw e;
    }
  }

  @Override
  public void renew() {
    synchronized (lock) {
      checkInTime();
      deadline = System.nanoTime() + timeoutNanos;
    }
  }

  @Override
  public boolean isOpen() {
    return !hasExpired() && super.isOpen();
  }

  @Override
  public boolean hasExpired() {
    synchronized (lock) {
      if (super.isOpen() && System.nanoTime() - deadline >= 0) {
        expired = true;
        markClosed();
      }
      return expired;
    }
  }

  @Override
  public CompletableFuture<Void> whenEnded() {
    return ended.copy();
  }

  @Override
  public String toString() {
    return "GrantScope[name=%s keys=%s]".formatted(KeyLog.field(name), dependentCount());
  }

  @Override
  protected void release() {
    // A key that could not be revoked may still reach what is owned.
    if (dependentCount() > 0) {
      checkIn(RETRY);
      return;
    }
    boolean late;
    synchronized (lock) {
      late = expired;
      if (timer != null) {
        timer.cancel(false);
      }
    }
    counters.scopeEnded(late);
    if (!late || !workers.offer(null, this::finish)) {
      finish();
    }
  }

  private Grant adopt(Supplier<Grant> maker) {
    synchronized (lock) {
      checkInTime();
      if (dependentCount() + making >= maxKeys) {
        throw new RdmaException(
            RdmaException.Reason.LIMIT,
            "%s has reached its limit of %s keys: close some first".formatted(this, maxKeys));
      }
      enter();
      making++;
    }
    TrackedGrant key = null;
    try {
      key = (TrackedGrant) maker.get();
      synchronized (lock) {
        key.dependAlsoOn(this);
        making--;
      }
      return key;
    } catch (Throwable e) {
      synchronized (lock) {
        making--;
      }
      if (key != null) {
        Teardown.undo(e, key::close);
      }
      throw e;
    } finally {
      exit();
    }
  }

  private void checkInTime() {
    if (!isOpen()) {
      throw new IllegalStateException(this + (expired ? " has passed its deadline" : " is closed"));
    }
  }

  private void checkIn(Duration delay) {
    synchronized (lock) {
      try {
        if (timer != null) {
          timer.cancel(false);
        }
        timer = workers.later(delay, this::checkDeadline);
      } catch (RejectedExecutionException domainIsClosed) {
        // That has closed this, or will.
      }
    }
  }

  private void checkDeadline() {
    synchronized (lock) {
      if (isOpen()) {
        checkIn(Duration.ofNanos(deadline - System.nanoTime()));
        return;
      }
    }
    try {
      close();
    } catch (RuntimeException e) {
      if (LogOnce.about(this).isNews("refused")) {
        LOG.warn(
            "the keys of {} could not all be revoked, and are tried again each second", this, e);
      }
    }
  }

  // Nothing is added once the scope has ended.
  private void finish() {
    while (!owned.isEmpty()) {
      closeOwned(owned.pop());
    }
    ended.complete(null);
  }

  private void closeOwned(AutoCloseable resource) {
    try {
      resource.close();
    } catch (Throwable e) {
      LOG.warn("{} could not close {}", this, Text.oneLine(resource), e);
    }
  }
}
