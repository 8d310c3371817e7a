package io.mkey4j.ksm.internal.key;

import io.mkey4j.ksm.Grant;
import io.mkey4j.ksm.KeyKind;
import io.mkey4j.ksm.Piece;
import io.mkey4j.ksm.Registration;
import io.mkey4j.ksm.internal.device.Hca;
import io.mkey4j.ksm.internal.lifecycle.Resource;
import io.mkey4j.ksm.internal.observe.KeyLog;
import io.mkey4j.ksm.internal.pin.OwnedMapping;
import io.mkey4j.ksm.internal.pin.PinnedRange;
import io.mkey4j.ksm.internal.plan.KeyLayouts;
import io.mkey4j.ksm.internal.spi.ForeignKeys;
import io.mkey4j.ksm.internal.spi.RegistrationSpec;
import io.mkey4j.mlx5.internal.command.DevxKey;
import io.mkey4j.mlx5.internal.command.KeyLayout;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.MemoryKey;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.RemoteKey;
import io.mkey4j.verbs.internal.os.Errno;
import io.mkey4j.verbs.internal.util.Ranges;
import java.util.ArrayList;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/** The keys that belong to no single registration. The domain is entered throughout each call. */
public final class DomainKeys {
  private static final int FLUSH_LENGTH = 8;

  private final KeyContext context;
  private final Hca hca;
  private final KeyResources flushParts;
  private @Nullable RemoteKey flush;

  public DomainKeys(KeyContext context) {
    this.context = context;
    this.hca = context.hca();
    this.flushParts = new KeyResources(hca);
  }

  public Grant gather(List<Piece> pieces, long iova, Access access) {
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
        return EmptyLease.emptyGrant(context, access);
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
                grant.dependOn(List.copyOf(entered));
                return grant;
              });
    } finally {
      entered.forEach(Resource::exit);
    }
  }

  private void addPiece(
      Piece piece, Access access, Set<Resource> entered, List<KeyLayout.Entry> entries) {
    if (piece.key() instanceof Registration handle) {
      TrackedRegistration registration = RegistrationHandle.behind(handle, context.domain());
      enterOnce(registration, entered);
      registration.derivedKeys().addEntries(piece.offset(), piece.length(), access, entries);
    } else if (piece.length() > 0) {
      MemoryKey key =
          piece.key() instanceof ForeignKeys.WrappedLease wrapped ? wrapped.cached() : piece.key();
      if (!(key instanceof GrantableLease lease && lease.grants().belongsTo(context.domain()))) {
        throw new IllegalArgumentException(piece.key() + " does not belong to " + context.domain());
      }
      enterOnce(lease.grants(), entered);
      lease.grants().addEntries(piece.offset(), piece.length(), access, entries);
    }
  }

  private static void enterOnce(Resource source, Set<Resource> entered) {
    if (!entered.contains(source)) {
      source.enter();
      entered.add(source);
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
    DevxKey key;
    try {
      key = hca.counters().countingFailure(() -> hca.importKey(token.object()));
    } catch (RdmaException e) {
      throw Errno.explained(
          e,
          e.reason(),
          "cannot import the key, which must still be open and come from the same adapter: "
              + e.getMessage());
    }
    KeyResources resources = new KeyResources(hca);
    resources.addKey(() -> hca.destroyKey(key));
    TrackedGrant grant =
        new TrackedGrant(
            "imported-key",
            token.iova(),
            token.length(),
            token.access(),
            key.value(),
            key.value(),
            resources,
            "an alias of another function's key");
    grant.dependOn(List.of(context.domain()));
    return grant;
  }

  // A strict-order region of its own serves on any device, and needs no indirect key.
  public synchronized RemoteKey flushKey() {
    if (flush == null) {
      context.support().require(KeyKind.FLUSH);
      flush =
          flushParts.build(
              resources -> {
                OwnedMapping page = OwnedMapping.allocate(FLUSH_LENGTH);
                resources.add(page::release);
                RegistrationSpec spec =
                    RegistrationSpec.of(page.address(), FLUSH_LENGTH, Access.REMOTE_READ)
                        .withIova(0)
                        .withReason("flush-mr");
                PinnedRange pinned = context.pin(spec).pinned();
                resources.add(() -> context.registrar().release(pinned));
                return RemoteKey.of(0, FLUSH_LENGTH, pinned.rkey(), Access.REMOTE_READ);
              });
    }
    return flush;
  }

  public synchronized void close() {
    flushParts.release();
  }
}
