package io.mkey4j.ksm.internal.lease;

import io.mkey4j.ksm.Lease;
import io.mkey4j.ksm.internal.key.KeySource;
import io.mkey4j.ksm.internal.key.TrackedGrant;
import io.mkey4j.verbs.RemoteKey;
import io.mkey4j.verbs.internal.util.Handles;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;
import org.jspecify.annotations.Nullable;

/**
 * The parent of one lease's keys, made when the first is asked for. It refers to neither the lease
 * nor its backing, so that the collector can still tell when those were dropped.
 */
final class LeaseKeys extends KeySource {
  private static final VarHandle AT_RANDOM =
      Handles.field(MethodHandles.lookup(), "atRandom", TrackedGrant.class);
  private static final VarHandle AT_IOVA =
      Handles.field(MethodHandles.lookup(), "atIova", TrackedGrant.class);

  @SuppressWarnings("unused")
  private volatile @Nullable TrackedGrant atRandom;

  @SuppressWarnings("unused")
  private volatile @Nullable TrackedGrant atIova;

  // A peer can reach it for as long as the keys live, even if the lease is dropped.
  @SuppressWarnings("unused")
  private @Nullable Object kept;

  LeaseKeys(Backing backing, Lease lease, @Nullable Object kept) {
    super(
        backing.context(),
        null,
        backing.pinned(),
        lease.iova(),
        lease.length(),
        lease.access(),
        backing.grantable(lease.access()));
    this.kept = kept;
  }

  @Override
  public long iova() {
    return address();
  }

  /** The key at a random address if it has been made, or null. */
  @Nullable RemoteKey remoteIfMade() {
    TrackedGrant made = atRandom;
    return made != null ? made.remote() : null;
  }

  /** Starts the key at a random address, unless that is made. */
  TrackedGrant beginRemote() {
    TrackedGrant made = atRandom;
    return made != null ? made : beginGrant("lease-key", 0, length(), access(), key -> {});
  }

  /** Finishes what {@link #beginRemote} returned. */
  RemoteKey remote(TrackedGrant begun) {
    return keep(begun.await(), AT_RANDOM).remote();
  }

  /** Undoes a {@link #beginRemote}. */
  void cancel(TrackedGrant begun) {
    if (!begun.equals(atRandom)) {
      begun.close();
    }
  }

  /** The key at the lease's own iova. */
  int rkey() {
    TrackedGrant made = atIova;
    return (made != null
            ? made
            : keep(rebased("lease-key", 0, length(), access(), iova()), AT_IOVA))
        .rkey();
  }

  @Override
  protected void deallocate() {
    kept = null;
  }

  @Override
  public String toString() {
    return "the lease on %s bytes at 0x%x".formatted(length(), iova());
  }

  // Of two threads that each make the key, one closes its own.
  private TrackedGrant keep(TrackedGrant made, VarHandle place) {
    TrackedGrant earlier = (TrackedGrant) place.compareAndExchange(this, (TrackedGrant) null, made);
    if (earlier == null || earlier.equals(made)) {
      return made;
    }
    made.close();
    return earlier;
  }
}
