package io.mkey4j.ksm.internal.lease;

import static java.util.Objects.requireNonNull;

import io.mkey4j.ksm.Grant;
import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.ksm.Lease;
import io.mkey4j.ksm.Piece;
import io.mkey4j.ksm.internal.key.ExactKeys;
import io.mkey4j.ksm.internal.key.PieceSource;
import io.mkey4j.ksm.internal.key.TrackedKey;
import io.mkey4j.ksm.internal.lifecycle.Resource;
import io.mkey4j.ksm.internal.pin.PinnedRange;
import io.mkey4j.mlx5.internal.command.KeyLayout;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.RemoteKey;
import io.mkey4j.verbs.internal.seam.LocalKey;
import io.mkey4j.verbs.internal.seam.Pd;
import io.mkey4j.verbs.internal.seam.Retainable;
import io.mkey4j.verbs.internal.util.Handles;
import io.mkey4j.verbs.internal.util.Teardown;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;
import java.util.ArrayList;
import java.util.Collection;
import java.util.List;
import java.util.function.Consumer;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * The one implementation of {@link Lease}: a range of a {@link Backing}, with rights.
 *
 * <p>Closing marks it, revokes its keys and gives the bytes back, and holds no monitor. One word
 * has the state, so a lease that made no key and is under no request closes in one atomic step. If
 * a key cannot be revoked, the bytes are not given back until a later close succeeds. If a request
 * has retained them, the end of the last one gives them back.
 */
public class BackedLease implements Lease, LocalKey, Retainable, PieceSource {
  private static final Logger LOG = LoggerFactory.getLogger(KeyDomain.class);
  private static final VarHandle STATE = Handles.field(MethodHandles.lookup(), "state", int.class);
  private static final VarHandle KEYS =
      Handles.field(MethodHandles.lookup(), "keys", LeaseKeys.class);
  private static final int CLOSED = 1;
  private static final int HAS_KEYS = 2;
  private static final int REVOKED = 4;
  private static final int GIVING_FAILED = 8;
  // The bits from here up count.
  private static final int RETAINED = 16;

  private final long address;
  private final long length;
  private final Access access;
  private final int ticket;
  // Dropped once it is given back, so that a closed lease does not hide a later owner's leak.
  private @Nullable Backing backing;
  private @Nullable Object kept;

  @SuppressWarnings("unused")
  private volatile int state;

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
    List<BackedLease> all = leases.stream().map(BackedLease::of).toList();
    ExactKeys.@Nullable Pending[] begun = new ExactKeys.Pending[all.size()];
    List<RemoteKey> remote = new ArrayList<>(all.size());
    try {
      for (int i = 0; i < begun.length; i++) {
        begun[i] = all.get(i).needsOwnKey() ? all.get(i).keys().beginRemote() : null;
      }
      for (int i = 0; i < begun.length; i++) {
        ExactKeys.Pending pending = begun[i];
        // From here on the lease may have it as its key.
        begun[i] = null;
        remote.add(pending == null ? all.get(i).remote() : all.get(i).keys().remote(pending));
      }
      return List.copyOf(remote);
    } catch (Throwable e) {
      for (ExactKeys.Pending pending : begun) {
        if (pending != null) {
          Teardown.undo(e, pending::cancel);
        }
      }
      throw e;
    }
  }

  /** As {@link Lease#closeAll}. */
  public static void closeAll(Collection<? extends Lease> leases) {
    List<BackedLease> all = leases.stream().map(BackedLease::of).toList();
    Teardown teardown = new Teardown();
    for (BackedLease lease : all) {
      teardown.run(lease::beginClose);
    }
    for (BackedLease lease : all) {
      teardown.run(lease::close);
    }
    teardown.finish();
  }

  /**
   * A lease on part of this one, whose bytes it keeps.
   *
   * @param afterwards runs once the part has been given back, unless this throws
   */
  public final Lease part(long offset, long partLength, Runnable afterwards) {
    Backing open = open();
    Backing beneath =
        partLength > 0
            ? open
            : new EmptyBacking(open.context(), open.owner(), open.grantable(access));
    Lease part =
        new BackedLease(
            new PartBacking(this, beneath, afterwards),
            Backing.NO_TICKET,
            partLength > 0 ? address + offset : 0,
            partLength,
            access,
            null);
    retain();
    return part;
  }

  /**
   * A lease on the same bytes over another backing, which keeps them as a {@link #part} does.
   *
   * @param beneath is called while the bytes are kept
   */
  protected final BackedLease over(Supplier<Backing> beneath, Runnable afterwards) {
    retain();
    try {
      return new BackedLease(
          new PartBacking(this, beneath.get(), afterwards),
          Backing.NO_TICKET,
          address,
          length,
          access,
          null);
    } catch (Throwable e) {
      release();
      throw e;
    }
  }

  /** The same, for a lease that closes with this one. */
  protected final Lease dependentOver(Supplier<Backing> beneath) {
    LeaseKeys own = keys();
    DependentLease dependent = new DependentLease();
    BackedLease lease = over(beneath, dependent::givenBack);
    try {
      dependent.attach(lease, own);
      return lease;
    } catch (Throwable e) {
      Teardown.undo(e, lease::close);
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
      return keys().rkey();
    }
    PinnedRange pinned = open().pinned();
    return pinned == null ? 0 : pinned.rkey();
  }

  @Override
  public final RemoteKey remote() {
    if (!needsOwnKey()) {
      return length == 0 ? RemoteKey.empty(access) : RemoteKey.of(address, length, rkey(), access);
    }
    LeaseKeys own = keys();
    return own.remote(own.beginRemote());
  }

  @Override
  public final Grant grant(long offset, long partLength, Access rights) {
    return keys().grant(offset, partLength, requireNonNull(rights, "access"));
  }

  @Override
  public final void addEntries(
      Resource domain,
      Piece piece,
      Access rights,
      Consumer<Resource> enter,
      List<KeyLayout.Entry> entries) {
    if (!open().context().domain().equals(domain)) {
      throw new IllegalArgumentException(this + " does not belong to " + domain);
    }
    LeaseKeys own = keys();
    enter.accept(own);
    own.addEntries(piece, rights, entries);
  }

  @Override
  public final void retain() {
    int seen;
    do {
      seen = state;
      if ((seen & CLOSED) != 0) {
        throw closed();
      }
    } while (!STATE.compareAndSet(this, seen, seen + RETAINED));
  }

  @Override
  public final void release() {
    int now = (int) STATE.getAndAdd(this, -RETAINED) - RETAINED;
    if (now < RETAINED && (now & REVOKED) != 0) {
      try {
        giveBack();
      } catch (RuntimeException e) {
        LOG.warn("{} could not be given back after its last request", this, e);
      }
    }
  }

  @Override
  public final void close() {
    if (STATE.compareAndSet(this, 0, CLOSED | REVOKED)) {
      giveBack();
    } else {
      closeInSteps();
    }
  }

  @Override
  public String toString() {
    return "Lease[iova=0x%x length=%s access=%s]".formatted(address, length, access);
  }

  /** The backing, or an exception if this or the memory is closed. */
  protected final Backing open() {
    Backing open = backing;
    if (open == null || (state & CLOSED) != 0 || !open.isAlive()) {
      throw closed();
    }
    return open;
  }

  /** Runs after the backing has been given back, even if that threw. */
  protected void givenBack() {}

  private boolean needsOwnKey() {
    Backing open = open();
    TrackedKey.checkRemote(access);
    return length > 0 && !open.context().trustsPeers();
  }

  private LeaseKeys keys() {
    Backing open = open();
    if (keys == null) {
      LeaseKeys made = LeaseKeys.over(open, this, kept);
      if (!KEYS.compareAndSet(this, null, made)) {
        made.close();
      }
    }
    LeaseKeys own = requireNonNull(keys);
    // A close that comes later sees the flag, and one that came earlier is seen here.
    int before = (int) STATE.getAndBitwiseOr(this, HAS_KEYS);
    if ((before & CLOSED) == 0) {
      return own;
    }
    if ((before & HAS_KEYS) == 0) {
      own.close();
    }
    throw closed();
  }

  void beginClose() {
    if (((int) STATE.getAndBitwiseOr(this, CLOSED) & HAS_KEYS) != 0) {
      requireNonNull(keys).beginClose();
    }
  }

  private void closeInSteps() {
    int before = (int) STATE.getAndBitwiseOr(this, CLOSED);
    Backing held = backing;
    if (held != null) {
      held.leaseClosed();
      if ((before & GIVING_FAILED) != 0) {
        held.giveBackAgain();
      }
    }
    if ((before & HAS_KEYS) != 0) {
      requireNonNull(keys).close();
    }
    before = (int) STATE.getAndBitwiseOr(this, REVOKED);
    if (before < RETAINED && (before & REVOKED) == 0) {
      giveBack();
    }
  }

  private void giveBack() {
    try {
      requireNonNull(backing).giveBack(ticket, length);
      backing = null;
      // Even storing null costs a collector's barrier.
      if (kept != null) {
        kept = null;
      }
    } catch (Throwable e) {
      STATE.getAndBitwiseOr(this, GIVING_FAILED);
      throw e;
    } finally {
      givenBack();
    }
  }

  private IllegalStateException closed() {
    return new IllegalStateException(this + ", its memory or its domain is closed");
  }
}
