package io.mkey4j.ksm.internal.key;

import static java.util.Objects.requireNonNull;

import io.mkey4j.ksm.KeyKind;
import io.mkey4j.ksm.internal.device.Card;
import io.mkey4j.ksm.internal.domain.Domain;
import io.mkey4j.ksm.internal.observe.KeyLog;
import io.mkey4j.ksm.internal.pin.Job;
import io.mkey4j.ksm.internal.pin.Pinned;
import io.mkey4j.ksm.internal.pin.Registrar;
import io.mkey4j.ksm.internal.spi.Order;
import io.mkey4j.mlx5.internal.command.Capabilities;
import io.mkey4j.mlx5.internal.command.DevxKey;
import io.mkey4j.mlx5.internal.command.KeyLayout;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.RdmaException.Reason;
import io.mkey4j.verbs.internal.os.Errno;
import io.mkey4j.verbs.internal.os.Libc;
import io.mkey4j.verbs.internal.util.Ranges;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** Makes keys over one registration's regions. The registration is entered throughout each call. */
public final class Derivations {
  static final String INDIRECT = "an indirect key over the registered regions";

  private static final int ATOMIC_SIZE = 8;

  private final Domain domain;
  private final Card card;
  private final Order order;
  private final Pinned pinned;

  public Derivations(Domain domain, Order order, Pinned pinned) {
    this.domain = domain;
    this.card = domain.card();
    this.order = order;
    this.pinned = pinned;
  }

  public OpenGrant grant(String reason, long offset, long length, Access access, long iova) {
    Ranges.checkPart(offset, length, order.length());
    Ranges.checkIova(iova, length);
    checkRights(access);
    long address = order.address() + offset;
    if (access.includes(Access.REMOTE_ATOMIC) && (iova - address) % ATOMIC_SIZE != 0) {
      throw new IllegalArgumentException(
          "with REMOTE_ATOMIC, iova 0x%x and address 0x%x must agree modulo 8"
              .formatted(iova, address));
    }
    String obstacle = obstacle(access);
    if (obstacle == null
        && access.includes(Access.REMOTE_ATOMIC)
        && !alignedForAtomics(address, length)) {
      obstacle =
          "its ends are not multiples of the device's atomic alignment, " + alignment(access);
    }
    if (obstacle != null) {
      if ((iova - address) % Libc.pageSize() != 0) {
        throw new RdmaException(
            Reason.UNSUPPORTED,
            "iova 0x%x must have the page offset of address 0x%x, because %s"
                .formatted(iova, address, obstacle));
      }
      return ownRegion(order.part(offset, length, access, reason).withIova(iova), obstacle);
    }
    KeyLog.key(card.name(), reason, address, length, iova);
    List<KeyLayout.Entry> entries = new ArrayList<>();
    pinned.addEntries(offset, length, entries);
    return new Parts(card)
        .build(
            parts -> {
              int key = parts.list(iova, entries, access);
              return new OpenGrant(reason, iova, length, access, key, key, parts, INDIRECT);
            });
  }

  OpenGrant atomic() {
    domain.support().require(KeyKind.ATOMIC);
    if (!order.atomic()) {
      // An atomic reads and writes, so it gives a peer nothing new.
      checkRights(Access.REMOTE_READ_WRITE);
    }
    Access access = Access.REMOTE_ATOMIC;
    Order strict = order.part(0, order.length(), access, "atomic-key").withRelaxed(false);
    String obstacle = obstacle(access);
    if (obstacle != null) {
      return ownRegion(strict, obstacle);
    }
    // The shift spreads different domains' atomics over the adapter's locks.
    long shift = (long) ATOMIC_SIZE * (1 + card.devx().pdn() % 255);
    long iova =
        Ranges.wraps(order.iova(), order.length() + shift + alignment(access))
            ? order.iova()
            : order.iova() + shift;
    return new Parts(card)
        .build(
            parts -> {
              Pinned regions =
                  order.atomic() ? pinned : pin(strict.withReason("strict-order-copy"), parts);
              int key = parts.key(whole("atomic-key", regions, iova, access), access);
              return new OpenGrant(
                  "atomic-key",
                  iova,
                  order.length(),
                  access,
                  key,
                  key,
                  parts,
                  order.atomic()
                      ? INDIRECT
                      : "an indirect key over a second, strict-order registration, because the"
                          + " first is relaxed or lacks REMOTE_ATOMIC");
            });
  }

  OpenGrant symmetric(int slot, long iova, Access access) {
    checkIndirect(KeyKind.SYMMETRIC, access);
    Ranges.checkIova(iova, order.length());
    Capabilities limits = card.devx().capabilities();
    if (slot < 0 || slot >= limits.symmetricSlots()) {
      throw new IllegalArgumentException(
          "slot %s is outside the device's 0 to %s".formatted(slot, limits.symmetricSlots() - 1));
    }
    if ((iova - order.address()) % alignment(access) != 0) {
      throw new IllegalArgumentException(
          "with REMOTE_ATOMIC, iova 0x%x and address 0x%x must agree modulo %s"
              .formatted(iova, order.address(), alignment(access)));
    }
    KeyLayout layout = whole("symmetric-key", pinned, iova, access);
    Parts parts = new Parts(card);
    try {
      DevxKey key =
          card.ledger()
              .countingFailure(
                  () -> card.createKeyAt(limits.symmetricBase() + slot, layout, access));
      parts.add(() -> card.destroyChosenKey(key));
      return new OpenGrant(
          "symmetric-key", iova, order.length(), access, key.value(), key.value(), parts, INDIRECT);
    } catch (RdmaException e) {
      throw Errno.explained(
          e,
          e.reason(),
          "cannot make a symmetric key in slot %s, which must be free on the whole device: %s"
              .formatted(slot, e.getMessage()));
    }
  }

  OpenExport export(Access access) {
    if (access.includes(Access.REMOTE_ATOMIC)) {
      throw new IllegalArgumentException("an exported key cannot have REMOTE_ATOMIC");
    }
    checkIndirect(KeyKind.EXPORTED, access);
    return new Parts(card)
        .build(
            parts -> {
              int key = parts.key(whole("exported-key", pinned, order.iova(), access), access);
              return new OpenExport(
                  new ExportToken(card.devx().export(key), order.iova(), order.length(), access),
                  key,
                  parts);
            });
  }

  /** Adds a piece of a gathered key. */
  void addEntries(long offset, long length, Access access, List<KeyLayout.Entry> entries) {
    checkIndirect(KeyKind.GATHERED, access);
    if (access.includes(Access.REMOTE_ATOMIC)
        && !alignedForAtomics(order.address() + offset, length)) {
      throw new IllegalArgumentException(
          "with REMOTE_ATOMIC each piece's address and length must be multiples of %s, not 0x%x and %s"
              .formatted(alignment(access), order.address() + offset, length));
    }
    pinned.addEntries(offset, length, entries);
  }

  private KeyLayout whole(String reason, Pinned regions, long iova, Access access) {
    KeyLog.key(card.name(), reason, order.address(), order.length(), iova);
    return regions.window(iova, alignment(access), card.devx().capabilities().maxEntries());
  }

  private OpenGrant ownRegion(Order part, String obstacle) {
    return new Parts(card)
        .build(
            parts -> {
              Pinned own = pin(part, parts);
              return new OpenGrant(
                  requireNonNull(part.reason()),
                  part.iova(),
                  part.length(),
                  part.access(),
                  own.lkey(),
                  own.rkey(),
                  parts,
                  "a registration of its own, whose key value the driver may reuse at once, because"
                      + " "
                      + obstacle);
            });
  }

  private Pinned pin(Order part, Parts parts) {
    Registrar registrar = domain.registrar();
    Pinned own = registrar.register(new Job(domain, part, () -> false)).pinned();
    parts.add(() -> registrar.release(own));
    return own;
  }

  /** Why no indirect key with these rights can point at the regions; null if one can. */
  private @Nullable String obstacle(Access access) {
    Capabilities ksm = card.ksm();
    if (ksm == null) {
      return "there is no KSM: " + card.whyNoKsm();
    } else if (order.onDemand()) {
      return "indirect keys over on-demand memory meet a fault in the driver";
    } else if (access.includes(Access.REMOTE_ATOMIC) && !ksm.atomicKeys()) {
      return "the device has no atomic KSM keys (umr_modify_atomic_disabled)";
    }
    return null;
  }

  private void checkIndirect(KeyKind kind, Access access) {
    checkRights(access);
    domain.support().require(kind);
    String obstacle = obstacle(access);
    if (obstacle != null) {
      throw new RdmaException(Reason.UNSUPPORTED, "this key must be indirect, but " + obstacle);
    }
  }

  private void checkRights(Access access) {
    if (!order.access().includes(access)) {
      throw new IllegalArgumentException(
          "%s is more than the registration's rights, %s".formatted(access, order.access()));
    }
  }

  private boolean alignedForAtomics(long address, long length) {
    return (address | length) % alignment(Access.REMOTE_ATOMIC) == 0;
  }

  private int alignment(Access access) {
    return access.includes(Access.REMOTE_ATOMIC) ? card.devx().capabilities().atomicAlignment() : 1;
  }
}
