package io.mkey4j.ksm.internal.key;

import static java.util.Objects.requireNonNull;

import io.mkey4j.ksm.ExportedKey;
import io.mkey4j.ksm.Grant;
import io.mkey4j.ksm.KeyKind;
import io.mkey4j.ksm.internal.device.Hca;
import io.mkey4j.ksm.internal.observe.KeyLog;
import io.mkey4j.ksm.internal.pin.PinnedRange;
import io.mkey4j.ksm.internal.spi.RegistrationSpec;
import io.mkey4j.mlx5.internal.command.Capabilities;
import io.mkey4j.mlx5.internal.command.KeyLayout;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.RdmaException.Reason;
import io.mkey4j.verbs.internal.os.Errno;
import io.mkey4j.verbs.internal.util.Ranges;
import org.jspecify.annotations.Nullable;

/** Makes the keys that cover all of one registration: atomic, symmetric and exported ones. */
final class DerivedKeys {
  private static final int ATOMIC_SIZE = 8;

  private static final class Export extends TrackedGrant implements ExportedKey {
    private @Nullable ExportToken token;

    Export(KeySource source, Access access) {
      super(source.context, "exported-key", source.iova(), source.length(), access, false);
    }

    @Override
    public byte[] token() {
      checkOpen();
      return requireNonNull(token).encode();
    }
  }

  private final KeySource source;
  private final KeyContext context;
  private final Hca hca;

  DerivedKeys(KeySource source) {
    source.checkOpen();
    this.source = source;
    this.context = source.context;
    this.hca = context.hca();
  }

  Grant atomic() {
    Access access = Access.REMOTE_ATOMIC;
    TrackedGrant key =
        new TrackedGrant(context, "atomic-key", source.iova(), source.length(), access, false);
    return key.make(
        () -> {
          source.adopt(key);
          context.support().require(KeyKind.ATOMIC);
          if (!source.allows(access)) {
            // An atomic reads and writes, so it gives a peer nothing new.
            source.checkRights(Access.REMOTE_READ_WRITE);
          }
          RegistrationSpec spec = source.spec();
          RegistrationSpec strict =
              spec.part(0, spec.length(), access, key.reason).withRelaxed(false);
          String obstacle = source.deviceObstacle(access);
          if (obstacle != null) {
            key.pinInstead(strict, obstacle);
            return;
          }
          PinnedRange regions = source.pinned();
          if (!spec.atomic()) {
            regions = key.pin(strict.withReason("strict-order-copy"));
            key.explanation =
                hca.relaxedOnly()
                    ? "an indirect key over a second registration, because the first lacks"
                        + " REMOTE_ATOMIC"
                    : "an indirect key over a second, strict-order registration, because the first"
                        + " is relaxed or lacks REMOTE_ATOMIC";
          }
          // The shift spreads different domains' atomics over the adapter's locks.
          long shift = (long) ATOMIC_SIZE * (1 + hca.devx().pdn() % 255);
          if (!Ranges.wraps(spec.iova(), spec.length() + shift + source.alignment(access))) {
            key.iova += shift;
          }
          key.create(whole(key, regions));
        });
  }

  Grant symmetric(int slot, long iova, Access access) {
    TrackedGrant key =
        new TrackedGrant(context, "symmetric-key", iova, source.length(), access, false);
    return key.make(
        () -> {
          adoptIndirect(key, KeyKind.SYMMETRIC);
          Ranges.checkIova(iova, source.length());
          Capabilities limits = hca.devx().capabilities();
          if (slot < 0 || slot >= limits.symmetricSlots()) {
            throw new IllegalArgumentException(
                "slot %s is outside the device's 0 to %s"
                    .formatted(slot, limits.symmetricSlots() - 1));
          }
          if ((iova - source.address()) % source.alignment(access) != 0) {
            throw new IllegalArgumentException(
                "with REMOTE_ATOMIC, iova 0x%x and address 0x%x must agree modulo %s"
                    .formatted(iova, source.address(), source.alignment(access)));
          }
          KeyLayout layout = whole(key, source.pinned());
          try {
            key.createAt(limits.symmetricBase() + slot, layout);
          } catch (RdmaException e) {
            throw Errno.explained(
                e,
                e.reason(),
                "cannot make a symmetric key in slot %s, which must be free on the whole device: %s"
                    .formatted(slot, e.getMessage()));
          }
        });
  }

  ExportedKey export(Access access) {
    if (access.includes(Access.REMOTE_ATOMIC)) {
      throw new IllegalArgumentException("an exported key cannot have REMOTE_ATOMIC");
    }
    Export key = new Export(source, access);
    key.make(
        () -> {
          adoptIndirect(key, KeyKind.EXPORTED);
          int value = key.create(whole(key, source.pinned()));
          key.token = new ExportToken(hca.devx().export(value), key.iova, key.length(), access);
        });
    return key;
  }

  /** Makes a key a child of the source, and throws unless it can point at the regions. */
  void adoptIndirect(TrackedGrant key, KeyKind kind) {
    source.adopt(key);
    source.checkRights(key.access());
    context.support().require(kind);
    String obstacle = source.obstacle(key.access());
    if (obstacle != null) {
      throw new RdmaException(Reason.UNSUPPORTED, "this key must be indirect, but " + obstacle);
    }
  }

  private KeyLayout whole(TrackedGrant key, PinnedRange regions) {
    KeyLog.key(hca.name(), key.reason, source.address(), source.length(), key.iova);
    return regions.window(
        key.iova, source.alignment(key.access()), hca.devx().capabilities().maxEntries());
  }
}
