package io.mkey4j.ksm.internal.key;

import static java.util.Objects.requireNonNull;

import io.mkey4j.ksm.Grant;
import io.mkey4j.ksm.KeyKind;
import io.mkey4j.ksm.Piece;
import io.mkey4j.ksm.Registration;
import io.mkey4j.ksm.internal.device.Hca;
import io.mkey4j.ksm.internal.lifecycle.Resource;
import io.mkey4j.ksm.internal.observe.KeyLog;
import io.mkey4j.ksm.internal.pin.OwnedMapping;
import io.mkey4j.ksm.internal.pin.Pages;
import io.mkey4j.ksm.internal.pin.PinnedRange;
import io.mkey4j.ksm.internal.plan.KeyLayouts;
import io.mkey4j.ksm.internal.spi.RegistrationSpec;
import io.mkey4j.mlx5.internal.command.KeyLayout;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.RemoteKey;
import io.mkey4j.verbs.internal.os.Errno;
import io.mkey4j.verbs.internal.util.Ranges;
import java.util.ArrayList;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Set;
import java.util.concurrent.atomic.AtomicReference;
import org.jspecify.annotations.Nullable;

/** The keys that belong to no single registration. The domain is entered throughout each call. */
public final class DomainKeys {
  private static final int FLUSH_LENGTH = 8;

  private final KeyContext context;
  private final Hca hca;
  private final AtomicReference<@Nullable Flush> flush = new AtomicReference<>();

  private record Flush(RemoteKey key, KeyResources resources) {}

  public DomainKeys(KeyContext context) {
    this.context = context;
    this.hca = context.hca();
  }

  public Grant gather(List<Piece> pieces, long iova, Access access) {
    requireNonNull(access, "access");
    if (pieces.isEmpty()) {
      throw new IllegalArgumentException("a gathered key needs at least one piece");
    }
    Set<Resource> entered = new LinkedHashSet<>();
    try {
      List<KeyLayout.Entry> entries = new ArrayList<>();
      for (Piece piece : pieces) {
        addPiece(piece, access, entered, entries);
      }
      if (entries.isEmpty()) {
        return TrackedGrant.empty(context, access);
      }
      long length = KeyLayouts.list(iova, entries).length();
      Ranges.checkIova(iova, length);
      if (access.includes(Access.REMOTE_ATOMIC) && iova % Long.BYTES != 0) {
        throw new IllegalArgumentException(
            "with REMOTE_ATOMIC, iova 0x%x must be a multiple of 8".formatted(iova));
      }
      KeyLog.key(
          hca.name(),
          "gathered-key",
          pieces.stream()
              .filter(piece -> piece.length() > 0)
              .mapToLong(DomainKeys::addressOf)
              .findFirst()
              .orElseThrow(),
          length,
          iova);
      return new KeyResources(hca)
          .build(
              resources -> {
                int key = resources.list(iova, entries, access);
                TrackedGrant grant =
                    new TrackedGrant(
                        "gathered-key",
                        iova,
                        length,
                        access,
                        key,
                        key,
                        resources,
                        DerivedKeys.INDIRECT);
                grant.closeWith(entered);
                return grant;
              });
    } finally {
      for (Resource source : entered) {
        source.exit();
      }
    }
  }

  private void addPiece(
      Piece piece, Access access, Set<Resource> entered, List<KeyLayout.Entry> entries) {
    if (piece.key() instanceof Registration handle) {
      TrackedRegistration registration = RegistrationHandle.behind(handle, context.domain());
      enterOnce(registration, entered);
      registration.derivedKeys().addEntries(piece.offset(), piece.length(), access, entries);
    } else if (piece.length() > 0) {
      if (!(piece.key() instanceof PieceSource lease)) {
        throw new IllegalArgumentException(piece.key() + " does not belong to " + context.domain());
      }
      lease.addEntries(context.domain(), piece, access, keys -> enterOnce(keys, entered), entries);
    }
  }

  private static void enterOnce(Resource source, Set<Resource> entered) {
    if (!entered.contains(source)) {
      source.enter();
      try {
        entered.add(source);
      } catch (Throwable e) {
        source.exit();
        throw e;
      }
    }
  }

  private static long addressOf(Piece piece) {
    return piece.offset()
        + (piece.key() instanceof Registration registration
            ? registration.address()
            : piece.key().iova());
  }

  public Grant importKey(ExportToken token) {
    context.support().require(KeyKind.EXPORTED);
    KeyLog.key(hca.name(), "imported-key", 0, token.length(), token.iova());
    try {
      return new KeyResources(hca)
          .build(
              resources -> {
                int key =
                    resources.ownKey(() -> hca.importKey(token.object()), hca::destroyKey).value();
                TrackedGrant grant =
                    new TrackedGrant(
                        "imported-key",
                        token.iova(),
                        token.length(),
                        token.access(),
                        key,
                        key,
                        resources,
                        "an alias of another function's key");
                grant.closeWith(List.of(context.domain()));
                return grant;
              });
    } catch (RdmaException e) {
      throw Errno.explained(
          e,
          e.reason(),
          "cannot import the key, which must still be open and come from the same adapter: "
              + e.getMessage());
    }
  }

  // A strict-order region of its own serves on any device, and needs no indirect key.
  public RemoteKey flushKey() {
    if (flush.get() == null) {
      context.support().require(KeyKind.FLUSH);
      // No lock, because making it can evict, and so run a listener.
      Flush made =
          new KeyResources(hca)
              .build(
                  resources -> {
                    OwnedMapping page =
                        resources.own(
                            () -> OwnedMapping.allocate(FLUSH_LENGTH), OwnedMapping::release);
                    RegistrationSpec spec =
                        RegistrationSpec.of(page.address(), FLUSH_LENGTH, Access.REMOTE_READ)
                            .withIova(0)
                            .withReason("flush-mr");
                    PinnedRange pinned =
                        resources.own(
                            () -> context.pin(spec, Pages.NONE).pinned(),
                            context.registrar()::release);
                    return new Flush(
                        RemoteKey.of(0, FLUSH_LENGTH, pinned.rkey(), Access.REMOTE_READ),
                        resources);
                  });
      if (!flush.compareAndSet(null, made)) {
        made.resources.release();
      }
    }
    return requireNonNull(flush.get()).key;
  }

  public void close() {
    Flush made = flush.get();
    if (made != null) {
      made.resources.release();
    }
  }
}
