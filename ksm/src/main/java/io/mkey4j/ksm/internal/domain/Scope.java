package io.mkey4j.ksm.internal.domain;

import static java.util.Objects.requireNonNull;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.mkey4j.ksm.Grant;
import io.mkey4j.ksm.GrantScope;
import io.mkey4j.ksm.Holder;
import io.mkey4j.ksm.Lease;
import io.mkey4j.ksm.Registration;
import io.mkey4j.ksm.internal.key.KeyContext;
import io.mkey4j.ksm.internal.key.KeyLimit;
import io.mkey4j.ksm.internal.key.KeySource;
import io.mkey4j.ksm.internal.key.RegistrationHandle;
import io.mkey4j.ksm.internal.key.TrackedGrant;
import io.mkey4j.ksm.internal.key.TrackedKey;
import io.mkey4j.ksm.internal.lease.BackedLease;
import io.mkey4j.ksm.internal.lifecycle.Janitor;
import io.mkey4j.ksm.internal.lifecycle.Node;
import io.mkey4j.ksm.internal.observe.KeyLog;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.RdmaException;
import java.time.Duration;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicReference;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * The one implementation of {@link GrantScope}.
 *
 * <p>Its children are its keys, and the leases and registrations that it owns, as parents of
 * theirs. What it owns is closed only after those, by the thread that has closed it or else as a
 * callback. Renewing only moves the deadline: the timer finds that out when it fires, and waits
 * again.
 */
final class Scope extends KeyLimit implements GrantScope {
  private static final Duration LONGEST = Duration.ofDays(36_500);

  private final String name;
  private final long timeoutNanos;
  private final int maxKeys;
  private final long maxBytes;
  private final KeyContext context;
  private final ScopeOwned owned = new ScopeOwned(this);
  private final CompletableFuture<Void> ended = new CompletableFuture<>();

  /** Who closes what is owned: a thread that is in {@link #close}, or else the janitor. */
  private final AtomicReference<@Nullable Object> finisher = new AtomicReference<>();

  /** The nodes that count against the limits, until they are deallocated. */
  @GuardedBy("this")
  private final Set<Node> counted = new HashSet<>(0);

  @GuardedBy("this")
  private int keys;

  @GuardedBy("this")
  private long bytes;

  @GuardedBy("this")
  private long deadline;

  @GuardedBy("this")
  private boolean expired;

  @GuardedBy("this")
  private @Nullable Future<?> timer;

  Scope(String name, Duration timeout, int maxKeys, long maxBytes, KeyContext context) {
    requireNonNull(name, "name");
    if (requireNonNull(timeout, "timeout").isNegative()
        || timeout.isZero()
        || maxKeys < 1
        || maxBytes < 1) {
      throw new IllegalArgumentException(
          "a scope's timeout and its limits on keys and bytes must be positive, not %s, %s and %s"
              .formatted(timeout, maxKeys, maxBytes));
    }
    this.name = name;
    this.timeoutNanos = (timeout.compareTo(LONGEST) < 0 ? timeout : LONGEST).toNanos();
    this.maxKeys = maxKeys;
    this.maxBytes = maxBytes;
    this.context = context;
    this.deadline = System.nanoTime() + timeoutNanos;
    whenDeallocated(this::finishAsCallback);
    context.hca().counters().scopeOpened();
  }

  @Override
  public Grant grant(Lease lease, long offset, long length, Access access) {
    return beginGrant(BackedLease.of(lease), offset, length, access).await();
  }

  @Override
  public CompletableFuture<Grant> grantAsync(Lease lease, long offset, long length, Access access) {
    BackedLease ours = BackedLease.of(lease);
    requireNonNull(access, "access");
    return context.async().onKeys(() -> beginGrant(ours, offset, length, access)::await);
  }

  @Override
  public Grant grant(Registration registration, long offset, long length, Access access) {
    return beginGrant(RegistrationHandle.behind(registration), offset, length, access).await();
  }

  @Override
  public CompletableFuture<Grant> grantAsync(
      Registration registration, long offset, long length, Access access) {
    KeySource ours = RegistrationHandle.behind(registration);
    requireNonNull(access, "access");
    return context.async().onKeys(() -> beginGrant(ours, offset, length, access)::await);
  }

  @Override
  public <T extends AutoCloseable> T own(T resource) {
    owned.add(requireNonNull(resource, "resource"));
    return resource;
  }

  @Override
  public synchronized void renew() {
    checkInTime();
    deadline = System.nanoTime() + timeoutNanos;
  }

  @Override
  public boolean isOpen() {
    return super.isOpen() && !hasExpired();
  }

  @Override
  public synchronized boolean hasExpired() {
    expired |= super.isOpen() && System.nanoTime() - deadline >= 0;
    return expired;
  }

  // Each has a task of its own, so that a slow continuation delays no other.
  @Override
  public CompletableFuture<Void> whenEnded() {
    return ended.isDone()
        ? ended.copy()
        : ended.whenCompleteAsync(
            (done, never) -> {},
            task -> {
              if (Thread.currentThread().equals(finisher.get())) {
                task.run();
              } else {
                context.janitor().callbacks().execute(task);
              }
            });
  }

  @Override
  public void close() {
    boolean mine = finisher.compareAndSet(null, Thread.currentThread());
    try {
      super.close();
    } catch (Throwable e) {
      if (mine) {
        finisher.set(null);
        whenDeallocated(this::finishAsCallback);
      }
      throw e;
    }
    if (mine) {
      finish();
    }
  }

  @Override
  public CompletableFuture<Void> closeAsync() {
    // Whether the deadline had passed is decided now.
    boolean unused = hasExpired();
    markOnlyThisClosed();
    context.janitor().execute(this::end);
    return whenEnded();
  }

  @Override
  public void admit(TrackedGrant key) {
    AtomicBoolean covered = new AtomicBoolean();
    key.forEachAncestor(ancestor -> covered.compareAndSet(false, isCounted(ancestor)));
    count(key, 1, covered.get() ? 0 : key.length());
  }

  @Override
  public Janitor janitor() {
    return context.janitor();
  }

  @Override
  public synchronized String toString() {
    return "GrantScope[name=%s keys=%s bytes=%s]".formatted(KeyLog.field(name), keys, bytes);
  }

  /** Makes a key, or a source with all of its keys, end with this and count against its limits. */
  void adopt(TrackedKey key) {
    if (key instanceof KeySource source) {
      count(key, source.holdsKey() ? 1 : 0, key.length());
    }
    key.dependOn(this);
    key.subtree()
        .forEach(
            each -> {
              if (each instanceof TrackedGrant grant) {
                admit(grant);
              } else if (each instanceof KeySource source && source.holdsKey()) {
                count(source, 1, 0);
              }
            });
  }

  synchronized Holder asHolder() {
    return new Holder("scope", name, bytes, keys);
  }

  void checkInTime() {
    if (!isOpen()) {
      throw closedFailure();
    }
  }

  /** Waits for the deadline, or ends this if it has passed. */
  void keepDeadline() {
    synchronized (this) {
      if (isOpen()) {
        timer = context.janitor().after(deadline - System.nanoTime(), this::keepDeadline);
        return;
      }
    }
    context.janitor().execute(this::end);
  }

  @Override
  protected synchronized void closing() {
    if (timer != null) {
      timer.cancel(false);
      timer = null;
    }
  }

  @Override
  protected void deallocate() {
    if (!context.domain().isOpen()) {
      owned.closeConnections();
    }
    context.hca().counters().scopeEnded(hasExpired());
  }

  @Override
  protected IllegalStateException closedFailure() {
    return new IllegalStateException(
        this + (hasExpired() ? " has passed its deadline" : " is closed"));
  }

  private TrackedGrant beginGrant(BackedLease lease, long offset, long length, Access access) {
    checkInTime();
    return lease.beginGrant(offset, length, access, this::adopt);
  }

  private TrackedGrant beginGrant(KeySource source, long offset, long length, Access access) {
    checkInTime();
    return source.beginGrant("grant", offset, length, access, this::adopt);
  }

  // Each key has a task of its own, so that a slow release delays no other.
  private void end() {
    markClosed();
    List<Node> others = owned.keysWithin();
    others.forEach(Node::markClosed);
    List<Node> all = Stream.concat(children().stream(), others.stream()).toList();
    if (all.size() > 1 || !others.isEmpty()) {
      all.forEach(each -> context.janitor().execute(each::startClose));
    }
    startClose();
  }

  private synchronized boolean isCounted(Node node) {
    return counted.contains(node);
  }

  private void count(Node node, int moreKeys, long moreBytes) {
    Runnable uncount =
        () -> {
          synchronized (this) {
            counted.remove(node);
            keys -= moreKeys;
            bytes -= moreBytes;
          }
        };
    synchronized (this) {
      if (counted.contains(node)) {
        return;
      }
      if (moreKeys > maxKeys - keys || moreBytes > maxBytes - bytes) {
        throw new RdmaException(
            RdmaException.Reason.LIMIT,
            moreKeys > maxKeys - keys
                ? "%s has reached its limit of %s keys: close some first".formatted(this, maxKeys)
                : "%s has no room for %s more bytes under its limit of %s: close some first"
                    .formatted(this, moreBytes, maxBytes));
      }
      counted.add(node);
      keys += moreKeys;
      bytes += moreBytes;
    }
    try {
      node.whenDeallocated(uncount);
    } catch (Throwable e) {
      uncount.run();
      throw e;
    }
  }

  private void finishAsCallback() {
    if (finisher.compareAndSet(null, context.janitor())) {
      if (owned.isEmpty()) {
        ended.complete(null);
      } else {
        finishLater();
      }
    }
  }

  private void finishLater() {
    context
        .janitor()
        .callbacks()
        .execute(
            () -> {
              try {
                finish();
              } catch (RdmaException refused) {
                // The janitor has logged it, and this goes on once it is released.
              }
            });
  }

  private void finish() {
    owned.closeAll(this::finishLater);
    ended.complete(null);
  }
}
