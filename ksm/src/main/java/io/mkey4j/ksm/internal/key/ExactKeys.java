package io.mkey4j.ksm.internal.key;

import io.mkey4j.ksm.KeyKind;
import io.mkey4j.ksm.internal.device.Hca;
import io.mkey4j.ksm.internal.device.KeyPool;
import io.mkey4j.ksm.internal.lifecycle.Resource;
import io.mkey4j.ksm.internal.observe.Fallback;
import io.mkey4j.ksm.internal.observe.KeyLog;
import io.mkey4j.ksm.internal.pin.PinnedRange;
import io.mkey4j.ksm.internal.spi.RegistrationSpec;
import io.mkey4j.mlx5.internal.command.KeyLayout;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.RdmaException.Reason;
import io.mkey4j.verbs.internal.os.Errno;
import io.mkey4j.verbs.internal.os.Libc;
import io.mkey4j.verbs.internal.os.LibcAbi;
import io.mkey4j.verbs.internal.util.Iovas;
import io.mkey4j.verbs.internal.util.Ranges;
import io.mkey4j.verbs.internal.util.Teardown;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * Makes keys to exactly a part of one registration: pooled, else created by firmware, else a
 * registration of its own. Whatever holds the registration is entered throughout each call.
 */
public final class ExactKeys {
  private static final String POOLED =
      DerivedKeys.INDIRECT + ", pooled and bound by a work request";

  /** A key that is made, but may still have to be bound. Many of them share one wait. */
  public final class Pending {
    private final long start;
    private final Part part;
    private final TrackedGrant key;

    private Pending(Part part, TrackedGrant key, long start) {
      this.start = start;
      this.part = part;
      this.key = key;
    }

    /** The key, once it works. If this throws, {@link #cancel} is not needed. */
    public TrackedGrant await() {
      TrackedGrant made = bound();
      hca.counters().keysMade.endedSince(start);
      return made.timingRevocation(hca.counters().keysRevoked);
    }

    private TrackedGrant bound() {
      String failure;
      try {
        failure = key.resources().awaitBind();
      } catch (Throwable e) {
        Teardown.undo(e, key::close);
        throw e;
      }
      if (failure == null) {
        return key;
      }
      key.close();
      return owned(part, created(part, failure));
    }

    public void cancel() {
      key.close();
    }
  }

  private record Part(
      String reason, long offset, long length, Access access, long iova, boolean random) {}

  private final DerivedKeys derived;
  private final Hca hca;
  private final RegistrationSpec spec;
  private final PinnedRange pinned;
  private final List<Resource> owner;

  /** Its keys close with {@code owner}. */
  public ExactKeys(DerivedKeys derived, Resource owner) {
    this.derived = derived;
    this.hca = derived.hca;
    this.spec = derived.spec;
    this.pinned = derived.pinned;
    this.owner = List.of(owner);
  }

  /** A key at a random address, unless it has only local rights. */
  public Pending grant(String reason, long offset, long length, Access access) {
    return access.isRemote()
        ? begin(
            new Part(
                reason,
                offset,
                length,
                access,
                Iovas.random(spec.address() + offset, Libc.hugePageSize()),
                true))
        : at(reason, offset, length, access, spec.iova() + offset);
  }

  public Pending at(String reason, long offset, long length, Access access, long iova) {
    return begin(new Part(reason, offset, length, access, iova, false));
  }

  private Pending begin(Part part) {
    hca.pd().loss().check();
    long start = System.nanoTime();
    Ranges.checkPart(part.offset, part.length, spec.length());
    Ranges.checkIova(part.iova, part.length);
    derived.checkRights(part.access);
    long address = spec.address() + part.offset;
    boolean atomic = part.access.includes(Access.REMOTE_ATOMIC);
    if (atomic && (part.iova - address) % Long.BYTES != 0) {
      throw new IllegalArgumentException(
          "with REMOTE_ATOMIC, iova 0x%x and address 0x%x must agree modulo 8"
              .formatted(part.iova, address));
    }
    String obstacle = derived.obstacle(part.access);
    if (hca.whyNoKlm() != null) {
      obstacle = hca.whyNoKlm();
    }
    if (obstacle == null && atomic && !derived.alignedForAtomics(address, part.length)) {
      obstacle =
          "its ends are not multiples of the device's atomic alignment, "
              + derived.alignment(part.access);
    }
    return new Pending(
        part, owned(part, obstacle == null ? indirect(part) : ownRegion(part, obstacle)), start);
  }

  private TrackedGrant owned(Part part, TrackedGrant key) {
    (part.random ? key.forPeerAlone() : key).closeWith(owner);
    return key;
  }

  private TrackedGrant indirect(Part part) {
    KeyLog.key(hca.name(), part.reason, spec.address() + part.offset, part.length, part.iova);
    KeyPool pool = hca.pool();
    if (pool == null) {
      return created(part, null);
    }
    // A pooled key has one entry, so across chunks it points at the key that joins them.
    List<KeyLayout.Entry> entries = entries(part);
    boolean nested = entries.size() > 1;
    KeyLayout.Entry entry =
        nested
            ? new KeyLayout.Entry(part.length, pinned.lkey(), pinned.iova() + part.offset)
            : entries.get(0);
    String obstacle = pool.obstacle(entry, part.access, nested);
    if (obstacle != null) {
      return created(part, obstacle);
    }
    return new KeyResources(hca)
        .build(
            resources -> {
              KeyPool.Binding binding = resources.pooledKey(entry, part.iova, part.access);
              return binding == null
                  ? created(part, "the device has too few keys left for a pool")
                  : indirect(part, binding.value(), resources, POOLED);
            });
  }

  private TrackedGrant created(Part part, @Nullable String whyNotPooled) {
    if (whyNotPooled != null) {
      hca.pd().loss().check();
      hca.fellBack(Fallback.CREATED_KEY, whyNotPooled);
    }
    String explanation =
        DerivedKeys.INDIRECT
            + (whyNotPooled == null ? "" : ", created by firmware because " + whyNotPooled);
    return new KeyResources(hca)
        .build(
            resources ->
                indirect(
                    part,
                    resources.list(part.iova, entries(part), part.access),
                    resources,
                    explanation));
  }

  private static TrackedGrant indirect(
      Part part, int key, KeyResources resources, String explanation) {
    return new TrackedGrant(
        part.reason, part.iova, part.length, part.access, key, key, resources, explanation);
  }

  private List<KeyLayout.Entry> entries(Part part) {
    List<KeyLayout.Entry> entries = new ArrayList<>(1);
    pinned.addEntries(part.offset, part.length, entries);
    return entries;
  }

  private TrackedGrant ownRegion(Part part, String obstacle) {
    RegistrationSpec own = spec.part(part.offset, part.length, part.access, part.reason);
    if ((part.iova - own.address()) % Libc.pageSize() != 0) {
      throw new RdmaException(
          Reason.UNSUPPORTED,
          "iova 0x%x must have the page offset of address 0x%x, because %s"
              .formatted(part.iova, own.address(), obstacle));
    }
    String whyNotRandom = part.random ? whyNoIova() : null;
    if (whyNotRandom == null) {
      try {
        return derived.ownRegion(own.withIova(part.iova), obstacle, "");
      } catch (RdmaException e) {
        if (!part.random || (e.errno() != LibcAbi.EOPNOTSUPP && e.errno() != LibcAbi.EINVAL)) {
          throw e;
        }
        whyNotRandom = "the device answered a random one with " + Errno.describe(e.errno());
      }
    }
    TrackedGrant key =
        derived.ownRegion(
            own.withIova(own.address()),
            obstacle,
            "; it has the memory's own address, because " + whyNotRandom);
    try {
      hca.fellBack(Fallback.OWN_ADDRESS, whyNotRandom);
      return key;
    } catch (Throwable e) {
      Teardown.undo(e, key::close);
      throw e;
    }
  }

  private @Nullable String whyNoIova() {
    return spec.onDemand()
        ? "on-demand memory cannot have another"
        : derived.context.support().missing(KeyKind.REBASED).orElse(null);
  }
}
