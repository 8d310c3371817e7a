package io.mkey4j.ksm.internal.key;

import static java.util.Objects.requireNonNull;

import io.mkey4j.ksm.internal.device.KeyBinding;
import io.mkey4j.ksm.internal.pin.PinnedRange;
import io.mkey4j.ksm.internal.spi.MemoryKind;
import io.mkey4j.ksm.internal.spi.RegistrationSpec;
import io.mkey4j.mlx5.internal.command.Capabilities;
import io.mkey4j.mlx5.internal.command.KeyLayout;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.internal.util.Ranges;
import java.util.List;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/** Registered bytes whose children are the keys made from them: a registration's or a lease's. */
public abstract class KeySource extends TrackedKey {
  private final @Nullable PinnedRange pinned;
  private final long address;
  private final Access grantable;

  /**
   * Part of {@code pinned}, which is null if there are no bytes.
   *
   * @param grantable the most that a key may allow
   */
  protected KeySource(
      KeyContext context,
      @Nullable String reason,
      @Nullable PinnedRange pinned,
      long address,
      long length,
      Access access,
      Access grantable) {
    super(context, reason, length, access);
    this.pinned = pinned;
    this.address = address;
    this.grantable = grantable;
  }

  public final PinnedRange pinned() {
    return requireNonNull(pinned);
  }

  /** Where the first byte lies in this process. */
  public final long address() {
    return address;
  }

  /** How these bytes would be registered once more. A key that is being made may ask. */
  RegistrationSpec spec() {
    return RegistrationSpec.of(address, length(), pinned().access())
        .withMemoryKind(pinned().memoryKind());
  }

  /**
   * Starts an exact key, at a random address if it has a remote right.
   *
   * @param scope is given the key before it is made, and may refuse it
   */
  public final TrackedGrant beginGrant(
      String why, long offset, long partLength, Access rights, Consumer<TrackedGrant> scope) {
    requireNonNull(rights, "access");
    if (pinned == null) {
      Ranges.checkPartOrNone(offset, partLength, 0);
      checkRights(rights);
      TrackedGrant empty = TrackedGrant.empty(context, rights);
      return empty.make(
          () -> {
            adopt(empty);
            scope.accept(empty);
          });
    }
    long at = rights.isRemote() ? RandomIovas.like(address + offset) : iova() + offset;
    return ExactKeys.begin(
        this,
        new TrackedGrant(context, why, at, partLength, rights, rights.isRemote()),
        offset,
        scope);
  }

  /**
   * Prepares a pooled key to all of these bytes at a random address, for this to hold itself. Null
   * if it takes a {@link #beginGrant}, or else a wait that is not allowed.
   */
  protected final @Nullable KeyBinding bindWhole(String why, boolean mayWait) {
    return hasAncestor(KeyLimit.class) ? null : ExactKeys.bindWhole(this, why, mayWait);
  }

  /** Has firmware create that key, after its bind has failed. */
  protected final TrackedGrant createWhole(String why, String failure) {
    TrackedGrant key =
        new TrackedGrant(context, why, RandomIovas.like(address), length(), access(), true);
    key.pendingSource = this;
    return key.make(
        () -> {
          adopt(key);
          ExactKeys.create(this, key, 0, failure);
        });
  }

  /** Whether it holds such a key. */
  public boolean holdsKey() {
    return false;
  }

  /** An exact key at a chosen address. */
  public final TrackedGrant rebased(
      String why, long offset, long partLength, Access rights, long at) {
    requireNonNull(rights, "access");
    return ExactKeys.begin(
            this, new TrackedGrant(context, why, at, partLength, rights, false), offset, key -> {})
        .await();
  }

  /** Makes a key that has yet to be made a child of this. */
  final void adopt(TrackedGrant key) {
    key.dependOn(this);
    forEachAncestor(
        ancestor -> {
          if (ancestor instanceof KeyLimit limit) {
            limit.admit(key);
          }
        });
  }

  /** Adds the entries that point at part of these bytes. */
  final void addEntries(long offset, long partLength, List<KeyLayout.Entry> entries) {
    pinned().addEntries(pinnedOffset(offset), partLength, entries);
  }

  /** Where part of these bytes starts in {@link #pinned}. */
  final long pinnedOffset(long offset) {
    return address - pinned().address() + offset;
  }

  final boolean allows(Access rights) {
    return grantable.includes(rights);
  }

  final void checkRights(Access rights) {
    if (!allows(rights)) {
      throw new IllegalArgumentException(
          "%s is more than the registration's rights, %s".formatted(rights, grantable));
    }
  }

  final boolean isOnDemand() {
    return pinned().memoryKind().equals(MemoryKind.ON_DEMAND);
  }

  /** Why no indirect key with these rights can point at the regions; null if one can. */
  final @Nullable String obstacle(Access rights) {
    String obstacle = deviceObstacle(rights);
    if (obstacle != null || pinned().access().includes(rights)) {
      return obstacle;
    }
    return rights.includes(Access.REMOTE_ATOMIC)
        ? "atomics need their right at every level, and the memory has only local rights"
        : context.hca().whyRemoteChunks();
  }

  final @Nullable String deviceObstacle(Access rights) {
    Capabilities ksm = context.hca().ksm();
    if (ksm == null) {
      return "there is no KSM: " + context.hca().whyNoKsm();
    } else if (isOnDemand()) {
      return "indirect keys over on-demand memory meet a fault in the driver";
    } else if (rights.includes(Access.REMOTE_ATOMIC) && !ksm.atomicKeys()) {
      return "the device has no atomic KSM keys (umr_modify_atomic_disabled)";
    }
    return null;
  }

  final int alignment(Access rights) {
    return rights.includes(Access.REMOTE_ATOMIC)
        ? context.hca().devx().capabilities().atomicAlignment()
        : 1;
  }

  final boolean isAligned(long offset, long partLength, Access rights) {
    return (((address + offset) | partLength) & (alignment(rights) - 1)) == 0;
  }
}
