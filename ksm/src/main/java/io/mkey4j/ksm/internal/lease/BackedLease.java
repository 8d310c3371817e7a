package io.mkey4j.ksm.internal.lease;

import static java.util.Objects.requireNonNull;

import io.mkey4j.ksm.Grant;
import io.mkey4j.ksm.Lease;
import io.mkey4j.ksm.internal.device.KeyBinding;
import io.mkey4j.ksm.internal.key.KeySource;
import io.mkey4j.ksm.internal.key.TrackedGrant;
import io.mkey4j.ksm.internal.key.TrackedKey;
import io.mkey4j.ksm.internal.lifecycle.AsyncCalls;
import io.mkey4j.ksm.internal.lifecycle.Counted;
import io.mkey4j.ksm.internal.lifecycle.Janitor;
import io.mkey4j.ksm.internal.pin.PinnedRange;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.RemoteKey;
import io.mkey4j.verbs.internal.seam.LocalKey;
import io.mkey4j.verbs.internal.seam.Pd;
import io.mkey4j.verbs.internal.seam.Retainable;
import io.mkey4j.verbs.internal.util.Handles;
import io.mkey4j.verbs.internal.util.Teardown;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;
import java.util.Collection;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;
import java.util.function.Consumer;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * The one implementation of {@link Lease}: a range of a {@link Backing}, with rights.
 *
 * <p>Its calls are the requests that use it, and its references are its parts. Nothing of ours
 * refers to an open lease, so it is no {@link Node}: it has its keys as its one child, and waits
 * for them only once it closes. A lease that made no key and is under no request closes in one
 * atomic step.
 */
public class BackedLease extends Counted implements Lease, LocalKey, Retainable {
  private static final VarHandle KEYS =
      Handles.field(MethodHandles.lookup(), "keys", LeaseKeys.class);
  private static final int GIVEN_BACK = Backing.NO_TICKET - 1;

  private final long address;
  private final long length;
  private final Access access;
  private int ticket;

  // Dropped once it is given back, so that a closed lease does not hide a later owner's leak.
  private @Nullable Backing backing;
  private @Nullable Object kept;

  @SuppressWarnings("unused")
  private volatile @Nullable LeaseKeys keys;

  /**
   * An open lease.
   *
   * @param ticket tells the backing which of its leases this is
   * @param kept stays reachable for as long as the card may reach the bytes
   */
  public BackedLease(
      Backing backing,
      int ticket,
      long address,
      long length,
      Access access,
      @Nullable Object kept) {
    this.backing = backing;
    this.ticket = ticket;
    this.address = address;
    this.length = length;
    this.access = access;
    this.kept = kept;
  }

  /** Takes the place of a lease that nobody has used, or ever will. */
  protected BackedLease(BackedLease fresh) {
    this(
        requireNonNull(fresh.backing),
        fresh.ticket,
        fresh.address,
        fresh.length,
        fresh.access,
        fresh.kept);
  }

  /** The implementation behind a public lease. */
  public static BackedLease of(Lease lease) {
    if (requireNonNull(lease, "lease") instanceof BackedLease ours) {
      return ours;
    }
    throw new IllegalArgumentException(
        lease.getClass().getName() + " is not one of mkey4j's leases");
  }

  /** As {@link Lease#remoteAll}. */
  public static List<RemoteKey> remoteAll(List<? extends Lease> leases) {
    BackedLease[] all = allOf(leases);
    @Nullable TrackedGrant[] begun = new TrackedGrant[all.length];
    RemoteKey[] remote = new RemoteKey[all.length];
    try {
      for (int i = 0; i < all.length; i++) {
        begun[i] = all[i].needsOwnKey() ? all[i].ownKeys().beginRemote() : null;
      }
      for (int i = 0; i < all.length; i++) {
        remote[i] = begun[i] == null ? all[i].remote() : all[i].ownKeys().remote(begun[i]);
      }
      return List.of(remote);
    } catch (Throwable e) {
      for (int i = 0; i < begun.length; i++) {
        TrackedGrant key = begun[i];
        LeaseKeys own = all[i].keys;
        if (key != null && own != null) {
          Teardown.undo(e, () -> own.cancel(key));
        }
      }
      throw e;
    }
  }

  /** As {@link Lease#closeAll}. */
  public static void closeAll(Collection<? extends Lease> leases) {
    BackedLease[] all = allOf(leases);
    for (BackedLease lease : all) {
      lease.markClosed();
    }
    Teardown teardown = new Teardown();
    for (BackedLease lease : all) {
      try {
        lease.close();
      } catch (Throwable e) {
        teardown.record(e);
      }
    }
    teardown.finish();
  }

  private static BackedLease[] allOf(Collection<? extends Lease> leases) {
    Object[] given = leases.toArray();
    BackedLease[] all = new BackedLease[given.length];
    for (int i = 0; i < all.length; i++) {
      all[i] = given[i] instanceof BackedLease ours ? ours : of((Lease) given[i]);
    }
    return all;
  }

  /** A lease on part of this one, which holds a reference on it. */
  public final Lease part(long offset, long partLength) {
    Backing open = open();
    Backing beneath =
        partLength > 0
            ? open
            : new EmptyBacking(open.context(), open.owner(), open.grantable(access));
    Lease part =
        new BackedLease(
            new PartBacking(this, beneath, open.owner(), this::releaseAndClose),
            Backing.NO_TICKET,
            partLength > 0 ? address + offset : 0,
            partLength,
            access,
            null);
    if (!tryRetain()) {
      throw closedFailure();
    }
    return part;
  }

  /**
   * A lease on the same bytes over another domain's backing, with whose owner it ends.
   *
   * @param beneath is called while the bytes are kept
   * @param retains whether it holds a reference on this lease; if not, it also ends with it
   */
  protected final Lease over(Supplier<Backing> beneath, boolean retains) {
    Backing there = whileOpen(beneath);
    Loan loan = new Loan(this);
    try {
      loan.dependOn(there.owner());
      if (retains) {
        loan.retainLender();
      } else {
        loan.dependOn(keys());
      }
      return new BackedLease(
          new PartBacking(this, there, loan, loan::startClose),
          Backing.NO_TICKET,
          address,
          length,
          access,
          null);
    } catch (Throwable e) {
      Teardown.undo(e, loan::close);
      throw e;
    }
  }

  @Override
  public final long iova() {
    return address;
  }

  @Override
  public final long length() {
    return length;
  }

  @Override
  public final Access access() {
    return access;
  }

  @Override
  public final Pd pd() {
    return open().context().hca().pd();
  }

  @Override
  public final int lkey() {
    return open().lkey();
  }

  @Override
  public final int rkey() {
    if (needsOwnKey()) {
      return ownKeys().rkey();
    }
    PinnedRange pinned = open().pinned();
    return pinned == null ? 0 : pinned.rkey();
  }

  @Override
  public final RemoteKey remote() {
    if (!needsOwnKey()) {
      return length == 0 ? RemoteKey.empty(access) : RemoteKey.of(address, length, rkey(), access);
    }
    LeaseKeys own = ownKeys();
    return own.remote(own.beginRemote());
  }

  @Override
  public final CompletableFuture<RemoteKey> remoteAsync() {
    return remoteOn(null);
  }

  @Override
  public final CompletableFuture<RemoteKey> remoteAsync(Executor loop) {
    return remoteOn(requireNonNull(loop, "loop"));
  }

  @Override
  public final Grant grant(long offset, long partLength, Access rights) {
    return beginGrant(offset, partLength, rights, key -> {}).await();
  }

  @Override
  public final CompletableFuture<Grant> grantAsync(Access rights) {
    requireNonNull(rights, "access");
    try {
      return open().context().async().onKeys(() -> beginGrant(0, length, rights, key -> {})::await);
    } catch (IllegalStateException e) {
      return CompletableFuture.failedFuture(e);
    }
  }

  /** {@code scope} is given the key before it is made, and may refuse it. */
  public final TrackedGrant beginGrant(
      long offset, long partLength, Access rights, Consumer<TrackedGrant> scope) {
    Backing held = backing;
    if (held != null && isOpen()) {
      held.context().hca().pd().loss().check();
    }
    return keys().beginGrant("grant", offset, partLength, rights, scope);
  }

  /** The parent of its keys. */
  public final KeySource keys() {
    return ownKeys();
  }

  /** The same if it has been made, open or not. */
  public final @Nullable KeySource keysIfAny() {
    return keys;
  }

  /** Whether it is an open {@link #part}, whose reference outlasts its keys. */
  public final boolean isOpenPart() {
    return isOpen() && backing instanceof PartBacking part && !(part.owner() instanceof Loan);
  }

  @Override
  public final void beginRequest() {
    enter();
    BackedLease whole = requireNonNull(backing).whole();
    if (whole != null && !whole.tryEnter()) {
      exit();
      throw closedFailure();
    }
  }

  @Override
  public final void endRequest() {
    BackedLease whole = requireNonNull(backing).whole();
    exit();
    if (whole != null) {
      whole.exit();
    }
  }

  /** Waits for its keys, but not for its requests: the last of those gives the bytes back. */
  @Override
  public final void close() {
    if (!closeIfUnused()) {
      closeInSteps();
    }
  }

  @Override
  public final CompletableFuture<Void> closeAsync() {
    return closeOn(null);
  }

  @Override
  public final CompletableFuture<Void> closeAsync(Executor loop) {
    return closeOn(requireNonNull(loop, "loop"));
  }

  /** As {@link #close}, once no part is left. */
  public final void closeWithLastPart() {
    if (!closeIfUnused() && closeWhenUnreferenced()) {
      closeInSteps();
    }
  }

  @Override
  public final void markClosed() {
    super.markClosed();
    Backing held = backing;
    if (held != null) {
      held.leaseClosed();
    }
    LeaseKeys own = keys;
    if (own != null) {
      own.markClosed();
    }
  }

  @Override
  public final void startClose() {
    super.startClose();
    LeaseKeys own = keys;
    if (own != null) {
      own.whenDeallocated(this::keysGone);
      own.startClose();
    }
  }

  @Override
  public final @Nullable Janitor janitor() {
    return requireNonNull(backing).context().janitor();
  }

  @Override
  public String toString() {
    return "Lease[iova=0x%x length=%s access=%s]".formatted(address, length, access);
  }

  /** The backing, or an exception if this or the memory is closed. */
  protected final Backing open() {
    Backing open = backing;
    if (open == null || !isOpen() || !open.isAlive()) {
      throw closedFailure();
    }
    return open;
  }

  @Override
  protected void deallocate() {
    Backing held = requireNonNull(backing);
    try {
      if (ticket == GIVEN_BACK) {
        held.retryRelease();
      } else {
        held.giveBack(ticket, length);
      }
    } catch (Throwable e) {
      ticket = GIVEN_BACK;
      throw e;
    }
    backing = null;
    // Even storing null costs a collector's barrier.
    if (kept != null) {
      kept = null;
    }
  }

  @Override
  protected final IllegalStateException closedFailure() {
    return new IllegalStateException(this + ", its memory or its domain is closed");
  }

  private CompletableFuture<RemoteKey> remoteOn(@Nullable Executor loop) {
    try {
      RemoteKey made = needsOwnKey() ? ownKeys().remoteIfMade() : remote();
      if (made != null) {
        return CompletableFuture.completedFuture(made);
      }
      LeaseKeys own = ownKeys();
      AsyncCalls async = own.context().async();
      KeyBinding pooled = own.pooled(false);
      return pooled == null
          ? async.onKeys(this::beginRemote, loop)
          : new KeyCompletion.Remote(own, pooled, loop).start();
    } catch (IllegalStateException | RdmaException e) {
      return CompletableFuture.failedFuture(e);
    }
  }

  private CompletableFuture<Void> closeOn(@Nullable Executor loop) {
    Backing held = backing;
    if (held == null || (held.givesBackAtOnce() && closeIfUnused())) {
      return CompletableFuture.completedFuture(null);
    }
    markOnlyThisClosed();
    AsyncCalls async = held.context().async();
    LeaseKeys own = keys;
    KeyBinding pooled = own == null ? null : own.closeWithOnlyKey();
    return own == null || pooled == null
        ? async.close(this, this::close, loop)
        : new KeyCompletion.Close(this, held, own, pooled, loop).start();
  }

  private Supplier<RemoteKey> beginRemote() {
    LeaseKeys own = ownKeys();
    TrackedGrant begun = own.beginRemote();
    return () -> own.remote(begun);
  }

  private boolean needsOwnKey() {
    Backing open = open();
    TrackedKey.checkRemote(access);
    return length > 0 && !open.context().trustsPeers();
  }

  private LeaseKeys ownKeys() {
    Backing open = open();
    LeaseKeys own = keys;
    if (own != null) {
      return own;
    }
    LeaseKeys made = new LeaseKeys(open, this, kept);
    enter();
    try {
      if (made.tryDependOn(open.owner())) {
        setHasChildren(true);
        KEYS.compareAndSet(this, (LeaseKeys) null, made);
      }
    } finally {
      if (!made.equals(keys)) {
        made.startClose();
      }
      // A close that came meanwhile may not have seen the keys.
      if (!isOpen()) {
        startClose();
      }
      exit();
    }
    open();
    return requireNonNull(keys);
  }

  private void closeInSteps() {
    markClosed();
    LeaseKeys own = keys;
    if (own != null) {
      try {
        own.close();
      } catch (Throwable e) {
        own.whenDeallocated(this::keysGone);
        throw e;
      }
      setHasChildren(false);
    }
    Teardown.rethrowIfAny(tryDeallocate());
  }

  private void keysGone() {
    setHasChildren(false);
    tryDeallocate();
  }
}
