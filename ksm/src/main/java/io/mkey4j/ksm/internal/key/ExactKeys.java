package io.mkey4j.ksm.internal.key;

import io.mkey4j.ksm.KeyKind;
import io.mkey4j.ksm.internal.device.Hca;
import io.mkey4j.ksm.internal.device.KeyBinding;
import io.mkey4j.ksm.internal.device.KeyPool;
import io.mkey4j.ksm.internal.observe.Fallback;
import io.mkey4j.ksm.internal.observe.KeyLog;
import io.mkey4j.ksm.internal.spi.RegistrationSpec;
import io.mkey4j.mlx5.internal.command.KeyLayout;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.RdmaException.Reason;
import io.mkey4j.verbs.internal.os.Errno;
import io.mkey4j.verbs.internal.os.Libc;
import io.mkey4j.verbs.internal.os.LibcAbi;
import io.mkey4j.verbs.internal.util.Ranges;
import io.mkey4j.verbs.internal.util.Teardown;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * Makes a key to exactly a part of a source: pooled, else created by firmware, else a registration
 * of its own.
 */
final class ExactKeys {
  private static final String POOLED =
      TrackedGrant.INDIRECT + ", pooled and bound by a work request";

  private ExactKeys() {}

  /**
   * Makes the key as far as that needs no wait for its bind. {@link TrackedGrant#await} follows.
   */
  static TrackedGrant begin(
      KeySource source, TrackedGrant key, long offset, Consumer<TrackedGrant> scope) {
    source.checkOpen();
    key.context.hca().pd().loss().check();
    Ranges.checkPart(offset, key.length(), source.length());
    Ranges.checkIova(key.iova, key.length());
    source.checkRights(key.access());
    key.context.hca().checkRevocable(key.access());
    long address = source.address() + offset;
    if (key.access().includes(Access.REMOTE_ATOMIC) && (key.iova - address) % Long.BYTES != 0) {
      throw new IllegalArgumentException(
          "with REMOTE_ATOMIC, iova 0x%x and address 0x%x must agree modulo 8"
              .formatted(key.iova, address));
    }
    key.pendingSource = source;
    key.pendingOffset = offset;
    return key.make(
        () -> {
          source.adopt(key);
          scope.accept(key);
          String obstacle = obstacle(source, offset, key.length(), key.access());
          if (obstacle == null) {
            indirect(source, key, offset);
          } else {
            ownRegion(source, key, offset, obstacle);
          }
        });
  }

  /** As {@link KeySource#bindWhole}. Whatever is wrong is left for {@link #begin} to report. */
  static @Nullable KeyBinding bindWhole(KeySource source, String reason, boolean mayWait) {
    Hca hca = source.context.hca();
    KeyPool pool = hca.pool();
    long length = source.length();
    Access access = source.access();
    if (pool == null || !(mayWait || pool.hasWorked()) || !source.allows(access)) {
      return null;
    }
    hca.pd().loss().check();
    hca.checkRevocable(access);
    if (obstacle(source, 0, length, access) != null
        || whyNotPooled(pool, source, 0, length, access) != null) {
      return null;
    }
    long iova = RandomIovas.like(source.address());
    KeyLayout.Entry entry = source.pinned().entry(source.pinnedOffset(0), length);
    KeyBinding binding = hca.bindKey(entry, iova, access, mayWait);
    if (binding != null) {
      try {
        KeyLog.key(hca.name(), reason, source.address(), length, iova);
        KeyLog.bound(hca.name(), entry, iova, access, binding.value(), hca.showsKeys());
      } catch (Throwable e) {
        Teardown.undo(e, () -> hca.revokeKey(binding));
        throw e;
      }
    }
    return binding;
  }

  static void create(
      KeySource source, TrackedGrant key, long offset, @Nullable String whyNotPooled) {
    if (whyNotPooled != null) {
      key.context.hca().pd().loss().check();
      key.context.hca().fellBack(Fallback.CREATED_KEY, whyNotPooled);
      key.explanation = TrackedGrant.INDIRECT + ", created by firmware because " + whyNotPooled;
    }
    key.createList(entries(source, key, offset));
  }

  private static @Nullable String obstacle(
      KeySource source, long offset, long length, Access access) {
    String obstacle = source.obstacle(access);
    String noKlm = source.context.hca().whyNoKlm();
    if (noKlm != null || obstacle != null) {
      return noKlm != null ? noKlm : obstacle;
    }
    return source.isAligned(offset, length, access)
        ? null
        : "its ends are not multiples of the device's atomic alignment, "
            + source.alignment(access);
  }

  // A pooled key has one entry, so across chunks it points at the key that joins them.
  private static @Nullable String whyNotPooled(
      KeyPool pool, KeySource source, long offset, long length, Access access) {
    return pool.obstacle(
        length, access, source.pinned().crossesChunks(source.pinnedOffset(offset), length));
  }

  private static void indirect(KeySource source, TrackedGrant key, long offset) {
    Hca hca = key.context.hca();
    long address = source.address() + offset;
    KeyLog.key(hca.name(), key.reason, address, key.length(), key.iova);
    KeyPool pool = hca.pool();
    if (pool == null) {
      create(source, key, offset, null);
      return;
    }
    String obstacle = whyNotPooled(pool, source, offset, key.length(), key.access());
    if (obstacle != null) {
      create(source, key, offset, obstacle);
    } else if (key.bind(source.pinned().entry(source.pinnedOffset(offset), key.length()))) {
      key.explanation = POOLED;
    } else {
      create(source, key, offset, "the device has too few keys left for a pool");
    }
  }

  private static List<KeyLayout.Entry> entries(KeySource source, TrackedGrant key, long offset) {
    List<KeyLayout.Entry> entries = new ArrayList<>(1);
    source.addEntries(offset, key.length(), entries);
    return entries;
  }

  private static void ownRegion(KeySource source, TrackedGrant key, long offset, String obstacle) {
    RegistrationSpec own = source.spec().part(offset, key.length(), key.access(), key.reason);
    if ((key.iova - own.address()) % Libc.pageSize() != 0) {
      throw new RdmaException(
          Reason.UNSUPPORTED,
          "iova 0x%x must have the page offset of address 0x%x, because %s"
              .formatted(key.iova, own.address(), obstacle));
    }
    String whyNotRandom = key.forPeerAlone ? whyNoIova(source) : null;
    if (whyNotRandom == null) {
      try {
        key.pinInstead(own.withIova(key.iova), obstacle);
        return;
      } catch (RdmaException e) {
        if (!key.forPeerAlone || (e.errno() != LibcAbi.EOPNOTSUPP && e.errno() != LibcAbi.EINVAL)) {
          throw e;
        }
        whyNotRandom = "the device answered a random one with " + Errno.describe(e.errno());
      }
    }
    key.pinInstead(own.withIova(own.address()), obstacle);
    key.explanation += "; it has the memory's own address, because " + whyNotRandom;
    key.context.hca().fellBack(Fallback.OWN_ADDRESS, whyNotRandom);
  }

  private static @Nullable String whyNoIova(KeySource source) {
    return source.isOnDemand()
        ? "on-demand memory cannot have another"
        : source.context.support().missing(KeyKind.REBASED).orElse(null);
  }
}
