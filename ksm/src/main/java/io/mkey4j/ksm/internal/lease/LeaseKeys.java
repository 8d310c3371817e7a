package io.mkey4j.ksm.internal.lease;

import static java.util.Objects.requireNonNull;

import io.mkey4j.ksm.Grant;
import io.mkey4j.ksm.Lease;
import io.mkey4j.ksm.Piece;
import io.mkey4j.ksm.internal.key.DerivedKeys;
import io.mkey4j.ksm.internal.key.ExactKeys;
import io.mkey4j.ksm.internal.key.KeyContext;
import io.mkey4j.ksm.internal.key.TrackedGrant;
import io.mkey4j.ksm.internal.lifecycle.Resource;
import io.mkey4j.ksm.internal.pin.PinnedRange;
import io.mkey4j.ksm.internal.spi.RegistrationSpec;
import io.mkey4j.mlx5.internal.command.KeyLayout;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.RemoteKey;
import io.mkey4j.verbs.internal.util.Ranges;
import java.util.List;
import java.util.concurrent.atomic.AtomicReference;
import org.jspecify.annotations.Nullable;

/**
 * Every key of one lease that leaves the process. It refers to neither the lease nor its backing,
 * so that the collector can still tell when those were dropped.
 */
final class LeaseKeys extends Resource {
  private final KeyContext context;
  private final long address;
  private final long length;
  private final Access access;
  private final Access grantable;
  // Both are null if there are no bytes.
  private final @Nullable DerivedKeys derived;
  private final @Nullable ExactKeys exact;
  private final long lead;
  private final AtomicReference<@Nullable TrackedGrant> atRandom = new AtomicReference<>();
  private final AtomicReference<@Nullable TrackedGrant> atIova = new AtomicReference<>();

  // A peer can reach it for as long as the keys live, even if the lease is dropped.
  @SuppressWarnings("unused")
  private @Nullable Object kept;

  private LeaseKeys(Backing backing, Lease lease, @Nullable Object kept) {
    PinnedRange pinned = backing.pinned();
    this.context = backing.context();
    this.address = lease.iova();
    this.length = lease.length();
    this.access = lease.access();
    this.grantable = backing.grantable(access);
    this.kept = kept;
    this.lead = pinned == null ? 0 : address - pinned.address();
    this.derived =
        pinned == null
            ? null
            : new DerivedKeys(
                context,
                RegistrationSpec.of(pinned.address(), pinned.length(), pinned.access())
                    .withMemoryKind(pinned.memoryKind()),
                pinned,
                grantable);
    this.exact = derived == null ? null : new ExactKeys(derived, this);
  }

  static LeaseKeys over(Backing backing, Lease lease, @Nullable Object kept) {
    LeaseKeys keys = new LeaseKeys(backing, lease, kept);
    Resource owner = backing.owner();
    return owner.whileOpen(
        () -> {
          keys.dependOn(List.of(owner));
          return keys;
        });
  }

  /** Starts the key of {@link #remote}; null if that is made. */
  ExactKeys.@Nullable Pending beginRemote() {
    return atRandom.get() != null
        ? null
        : whileOpen(() -> requireNonNull(exact).grant("lease-key", lead, length, access));
  }

  /** The key at a random address, given what {@link #beginRemote} returned. */
  RemoteKey remote(ExactKeys.@Nullable Pending begun) {
    return (begun == null ? requireNonNull(atRandom.get()) : whileOpen(() -> keep(begun, atRandom)))
        .remote();
  }

  /** The key at the lease's own iova. */
  int rkey() {
    TrackedGrant made = atIova.get();
    return (made != null
            ? made
            : whileOpen(
                () ->
                    keep(
                        requireNonNull(exact).at("lease-key", lead, length, access, address),
                        atIova)))
        .rkey();
  }

  Grant grant(long offset, long partLength, Access rights) {
    return whileOpen(
        () -> {
          if (exact != null) {
            Ranges.checkPart(offset, partLength, length);
            return exact.grant("grant", lead + offset, partLength, rights).await();
          }
          Ranges.checkPartOrNone(offset, partLength, 0);
          DerivedKeys.checkRights(grantable, rights);
          TrackedGrant empty = TrackedGrant.empty(context, rights);
          empty.closeWith(List.of(this));
          return empty;
        });
  }

  /** Adds a piece of a gathered key. The caller has entered this. */
  void addEntries(Piece piece, Access rights, List<KeyLayout.Entry> entries) {
    requireNonNull(derived).addEntries(lead + piece.offset(), piece.length(), rights, entries);
  }

  @Override
  protected void release() {
    // A key that could not be revoked is still a dependent.
    if (dependents().isEmpty()) {
      kept = null;
    }
  }

  @Override
  public String toString() {
    return "the lease on %s bytes at 0x%x".formatted(length, address);
  }

  // Making a key can evict, and so run a listener, which rules out a lock.
  private static TrackedGrant keep(
      ExactKeys.Pending pending, AtomicReference<@Nullable TrackedGrant> place) {
    TrackedGrant made = pending.await();
    if (!place.compareAndSet(null, made)) {
      made.close();
    }
    return requireNonNull(place.get());
  }
}
