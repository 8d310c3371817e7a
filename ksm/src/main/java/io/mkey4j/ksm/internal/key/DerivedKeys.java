package io.mkey4j.ksm.internal.key;

import static java.util.Objects.requireNonNull;

import io.mkey4j.ksm.KeyKind;
import io.mkey4j.ksm.internal.device.Hca;
import io.mkey4j.ksm.internal.observe.Fallback;
import io.mkey4j.ksm.internal.observe.KeyLog;
import io.mkey4j.ksm.internal.pin.Pages;
import io.mkey4j.ksm.internal.pin.PinnedRange;
import io.mkey4j.ksm.internal.spi.RegistrationSpec;
import io.mkey4j.mlx5.internal.command.Capabilities;
import io.mkey4j.mlx5.internal.command.KeyLayout;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.RdmaException.Reason;
import io.mkey4j.verbs.internal.os.Errno;
import io.mkey4j.verbs.internal.util.Ranges;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** Makes keys over one registration's regions. The registration is entered throughout each call. */
public final class DerivedKeys {
  static final String INDIRECT = "an indirect key over the registered regions";

  private static final int ATOMIC_SIZE = 8;

  final KeyContext context;
  final Hca hca;
  final RegistrationSpec spec;
  final PinnedRange pinned;
  private final Access grantable;

  /** No key has more rights than {@code grantable}. */
  public DerivedKeys(
      KeyContext context, RegistrationSpec spec, PinnedRange pinned, Access grantable) {
    this.context = context;
    this.hca = context.hca();
    this.spec = spec;
    this.pinned = pinned;
    this.grantable = grantable;
  }

  TrackedGrant atomic() {
    context.support().require(KeyKind.ATOMIC);
    if (!grantable.includes(Access.REMOTE_ATOMIC)) {
      // An atomic reads and writes, so it gives a peer nothing new.
      checkRights(Access.REMOTE_READ_WRITE);
    }
    Access access = Access.REMOTE_ATOMIC;
    RegistrationSpec strict = spec.part(0, spec.length(), access, "atomic-key").withRelaxed(false);
    String obstacle = deviceObstacle(access);
    if (obstacle != null) {
      return ownRegion(strict, obstacle, "");
    }
    // The shift spreads different domains' atomics over the adapter's locks.
    long shift = (long) ATOMIC_SIZE * (1 + hca.devx().pdn() % 255);
    long iova =
        Ranges.wraps(spec.iova(), spec.length() + shift + alignment(access))
            ? spec.iova()
            : spec.iova() + shift;
    return new KeyResources(hca)
        .build(
            resources -> {
              PinnedRange regions =
                  spec.atomic() ? pinned : pin(strict.withReason("strict-order-copy"), resources);
              int key = resources.key(whole("atomic-key", regions, iova, access), access);
              return new TrackedGrant(
                  "atomic-key",
                  iova,
                  spec.length(),
                  access,
                  key,
                  key,
                  resources,
                  spec.atomic()
                      ? INDIRECT
                      : hca.relaxedOnly()
                          ? "an indirect key over a second registration, because the first lacks"
                              + " REMOTE_ATOMIC"
                          : "an indirect key over a second, strict-order registration, because the"
                              + " first is relaxed or lacks REMOTE_ATOMIC");
            });
  }

  TrackedGrant symmetric(int slot, long iova, Access access) {
    checkIndirect(KeyKind.SYMMETRIC, access);
    Ranges.checkIova(iova, spec.length());
    Capabilities limits = hca.devx().capabilities();
    if (slot < 0 || slot >= limits.symmetricSlots()) {
      throw new IllegalArgumentException(
          "slot %s is outside the device's 0 to %s".formatted(slot, limits.symmetricSlots() - 1));
    }
    if ((iova - spec.address()) % alignment(access) != 0) {
      throw new IllegalArgumentException(
          "with REMOTE_ATOMIC, iova 0x%x and address 0x%x must agree modulo %s"
              .formatted(iova, spec.address(), alignment(access)));
    }
    KeyLayout layout = whole("symmetric-key", pinned, iova, access);
    try {
      return new KeyResources(hca)
          .build(
              resources -> {
                int key =
                    resources
                        .ownKey(
                            () -> hca.createKeyAt(limits.symmetricBase() + slot, layout, access),
                            hca::destroyUnguardedKey)
                        .value();
                return new TrackedGrant(
                    "symmetric-key", iova, spec.length(), access, key, key, resources, INDIRECT);
              });
    } catch (RdmaException e) {
      throw Errno.explained(
          e,
          e.reason(),
          "cannot make a symmetric key in slot %s, which must be free on the whole device: %s"
              .formatted(slot, e.getMessage()));
    }
  }

  TrackedExport export(Access access) {
    if (access.includes(Access.REMOTE_ATOMIC)) {
      throw new IllegalArgumentException("an exported key cannot have REMOTE_ATOMIC");
    }
    checkIndirect(KeyKind.EXPORTED, access);
    return new KeyResources(hca)
        .build(
            resources -> {
              int key = resources.key(whole("exported-key", pinned, spec.iova(), access), access);
              return new TrackedExport(
                  new ExportToken(hca.devx().export(key), spec.iova(), spec.length(), access),
                  key,
                  resources);
            });
  }

  /** Adds a piece of a gathered key. */
  public void addEntries(long offset, long length, Access access, List<KeyLayout.Entry> entries) {
    checkIndirect(KeyKind.GATHERED, access);
    if (access.includes(Access.REMOTE_ATOMIC)
        && !alignedForAtomics(spec.address() + offset, length)) {
      throw new IllegalArgumentException(
          "with REMOTE_ATOMIC each piece's address and length must be multiples of %s, not 0x%x and %s"
              .formatted(alignment(access), spec.address() + offset, length));
    }
    pinned.addEntries(offset, length, entries);
  }

  private KeyLayout whole(String reason, PinnedRange regions, long iova, Access access) {
    KeyLog.key(hca.name(), reason, spec.address(), spec.length(), iova);
    return regions.window(iova, alignment(access), hca.devx().capabilities().maxEntries());
  }

  TrackedGrant ownRegion(RegistrationSpec part, String obstacle, String remark) {

    return new KeyResources(hca)
        .build(
            resources -> {
              PinnedRange own = pin(part, resources);
              hca.fellBack(Fallback.OWN_REGION, obstacle);
              return new TrackedGrant(
                  requireNonNull(part.reason()),
                  part.iova(),
                  part.length(),
                  part.access(),
                  own.lkey(),
                  own.rkey(),
                  resources,
                  "a registration of its own, whose key value the driver may reuse at once, because"
                      + " "
                      + obstacle
                      + remark);
            });
  }

  private PinnedRange pin(RegistrationSpec part, KeyResources resources) {
    return resources.own(
        () -> context.pin(part, Pages.NONE).pinned(), context.registrar()::release);
  }

  /** Why no indirect key with these rights can point at the regions; null if one can. */
  @Nullable String obstacle(Access access) {
    String obstacle = deviceObstacle(access);
    if (obstacle != null || pinned.access().includes(access)) {
      return obstacle;
    }
    return access.includes(Access.REMOTE_ATOMIC)
        ? "atomics need their right at every level, and the memory has only local rights"
        : hca.whyRemoteChunks();
  }

  private @Nullable String deviceObstacle(Access access) {
    Capabilities ksm = hca.ksm();
    if (ksm == null) {
      return "there is no KSM: " + hca.whyNoKsm();
    } else if (spec.onDemand()) {
      return "indirect keys over on-demand memory meet a fault in the driver";
    } else if (access.includes(Access.REMOTE_ATOMIC) && !ksm.atomicKeys()) {
      return "the device has no atomic KSM keys (umr_modify_atomic_disabled)";
    }
    return null;
  }

  private void checkIndirect(KeyKind kind, Access access) {
    checkRights(access);
    context.support().require(kind);
    String obstacle = obstacle(access);
    if (obstacle != null) {
      throw new RdmaException(Reason.UNSUPPORTED, "this key must be indirect, but " + obstacle);
    }
  }

  void checkRights(Access access) {
    checkRights(grantable, access);
  }

  public static void checkRights(Access has, Access asked) {
    if (!has.includes(asked)) {
      throw new IllegalArgumentException(
          "%s is more than the registration's rights, %s".formatted(asked, has));
    }
  }

  boolean alignedForAtomics(long address, long length) {
    return (address | length) % alignment(Access.REMOTE_ATOMIC) == 0;
  }

  int alignment(Access access) {
    return access.includes(Access.REMOTE_ATOMIC) ? hca.devx().capabilities().atomicAlignment() : 1;
  }
}
