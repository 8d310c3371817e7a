package io.mkey4j.ksm.internal.key;

import static java.util.Objects.requireNonNull;

import io.mkey4j.ksm.Grant;
import io.mkey4j.ksm.KeyKind;
import io.mkey4j.ksm.Piece;
import io.mkey4j.ksm.internal.device.Hca;
import io.mkey4j.ksm.internal.lifecycle.SingleFlight;
import io.mkey4j.ksm.internal.observe.KeyLog;
import io.mkey4j.ksm.internal.pin.OwnedMapping;
import io.mkey4j.ksm.internal.spi.RegistrationSpec;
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
import java.util.function.Function;
import org.jspecify.annotations.Nullable;

/** The keys that belong to no single registration. The domain is entered throughout each call. */
public final class DomainKeys {
  private static final int FLUSH_LENGTH = 8;

  private final KeyContext context;
  private final Hca hca;
  private final SingleFlight<KeyKind> flights = new SingleFlight<>(this);
  private volatile @Nullable RemoteKey flush;

  public DomainKeys(KeyContext context) {
    this.context = context;
    this.hca = context.hca();
  }

  /** {@code sources} finds what lies behind a piece. */
  public Grant gather(
      List<Piece> all, long iova, Access access, Function<MemoryKey, KeySource> sources) {
    requireNonNull(access, "access");
    if (all.isEmpty()) {
      throw new IllegalArgumentException("a gathered key needs at least one piece");
    }
    List<Piece> pieces = all.stream().filter(piece -> piece.length() > 0).toList();
    if (pieces.isEmpty()) {
      return TrackedGrant.empty(context, access);
    }
    long length = pieces.stream().mapToLong(Piece::length).reduce(0, Math::addExact);
    TrackedGrant key = new TrackedGrant(context, "gathered-key", iova, length, access, false);
    return key.make(
        () -> {
          Set<KeySource> adopted = new LinkedHashSet<>();
          List<KeyLayout.Entry> entries = new ArrayList<>();
          for (Piece piece : pieces) {
            KeySource source = sources.apply(piece.key());
            if (!source.context.equals(context)) {
              throw new IllegalArgumentException(
                  piece.key() + " does not belong to " + context.domain());
            }
            if (adopted.add(source)) {
              new DerivedKeys(source).adoptIndirect(key, KeyKind.GATHERED);
            }
            if (!source.isAligned(piece.offset(), piece.length(), access)) {
              throw new IllegalArgumentException(
                  "with REMOTE_ATOMIC each piece's address and length must be multiples of %s, not 0x%x and %s"
                      .formatted(
                          source.alignment(access),
                          source.address() + piece.offset(),
                          piece.length()));
            }
            source.addEntries(piece.offset(), piece.length(), entries);
          }
          Ranges.checkIova(iova, length);
          if (access.includes(Access.REMOTE_ATOMIC) && iova % Long.BYTES != 0) {
            throw new IllegalArgumentException(
                "with REMOTE_ATOMIC, iova 0x%x must be a multiple of 8".formatted(iova));
          }
          long first = adopted.iterator().next().address() + pieces.get(0).offset();
          KeyLog.key(hca.name(), key.reason, first, length, iova);
          key.createList(entries);
        });
  }

  public Grant importKey(ExportToken token) {
    context.support().require(KeyKind.EXPORTED);
    TrackedGrant key =
        new TrackedGrant(
            context, "imported-key", token.iova(), token.length(), token.access(), false);
    key.explanation = "an alias of another function's key";
    KeyLog.key(hca.name(), key.reason, 0, token.length(), token.iova());
    try {
      return key.make(
          () -> {
            key.dependOn(context.domain());
            key.create(() -> hca.importKey(token.object()));
          });
    } catch (RdmaException e) {
      throw Errno.explained(
          e,
          e.reason(),
          "cannot import the key, which must still be open and come from the same adapter: "
              + e.getMessage());
    }
  }

  public RemoteKey flushKey() {
    return flights.get(KeyKind.FLUSH, () -> flush, this::makeFlushKey);
  }

  // A strict-order region of its own serves on any device, and needs no indirect key.
  private RemoteKey makeFlushKey() {
    context.support().require(KeyKind.FLUSH);
    FlushKey key = new FlushKey(context);
    key.make(
        () -> {
          key.dependOn(context.domain());
          key.page = OwnedMapping.allocate(FLUSH_LENGTH);
          key.pin(
              RegistrationSpec.of(key.page.address(), FLUSH_LENGTH, key.access())
                  .withIova(0)
                  .withReason(key.reason));
          flush = key.remote();
        });
    return requireNonNull(flush);
  }

  private static final class FlushKey extends TrackedGrant {
    private @Nullable OwnedMapping page;

    FlushKey(KeyContext context) {
      super(context, "flush-mr", 0, FLUSH_LENGTH, Access.REMOTE_READ, false);
    }

    @Override
    public boolean isVisible() {
      return false;
    }

    @Override
    protected void deallocate() {
      super.deallocate();
      if (page != null) {
        page.close();
      }
    }
  }
}
