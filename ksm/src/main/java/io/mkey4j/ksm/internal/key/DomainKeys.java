package io.mkey4j.ksm.internal.key;

import io.mkey4j.ksm.Grant;
import io.mkey4j.ksm.KeyKind;
import io.mkey4j.ksm.Piece;
import io.mkey4j.ksm.internal.device.Card;
import io.mkey4j.ksm.internal.domain.Domain;
import io.mkey4j.ksm.internal.lifecycle.Resource;
import io.mkey4j.ksm.internal.observe.KeyLog;
import io.mkey4j.ksm.internal.pin.Job;
import io.mkey4j.ksm.internal.pin.Pages;
import io.mkey4j.ksm.internal.pin.Pinned;
import io.mkey4j.ksm.internal.plan.Layouts;
import io.mkey4j.ksm.internal.spi.Order;
import io.mkey4j.mlx5.internal.command.DevxKey;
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
import org.jspecify.annotations.Nullable;

/** The keys that belong to no single registration. The domain is entered throughout each call. */
public final class DomainKeys {
  private static final int FLUSH_LENGTH = 8;

  private final Domain domain;
  private final Card card;
  private final Parts flushParts;
  private @Nullable RemoteKey flush;

  public DomainKeys(Domain domain) {
    this.domain = domain;
    this.card = domain.card();
    this.flushParts = new Parts(card);
  }

  public Grant gather(List<Piece> pieces, long iova, Access access) {
    if (pieces.isEmpty()) {
      throw new IllegalArgumentException("a gathered key needs at least one piece");
    }
    Set<OpenRegistration> entered = new LinkedHashSet<>();
    try {
      List<KeyLayout.Entry> entries = new ArrayList<>();
      for (Piece piece : pieces) {
        OpenRegistration registration = RegistrationHandle.behind(piece.registration(), domain);
        if (!entered.contains(registration)) {
          registration.enter();
          entered.add(registration);
        }
        registration.derivations().addEntries(piece.offset(), piece.length(), access, entries);
      }
      long length = Layouts.list(iova, entries).length();
      Ranges.checkIova(iova, length);
      if (access.includes(Access.REMOTE_ATOMIC) && iova % Long.BYTES != 0) {
        throw new IllegalArgumentException(
            "with REMOTE_ATOMIC, iova 0x%x must be a multiple of 8".formatted(iova));
      }
      KeyLog.key(
          card.name(),
          "gathered-key",
          pieces.get(0).registration().address() + pieces.get(0).offset(),
          length,
          iova);
      return new Parts(card)
          .build(
              parts -> {
                int key = parts.list(iova, entries, access);
                OpenGrant grant =
                    new OpenGrant(
                        "gathered-key",
                        iova,
                        length,
                        access,
                        key,
                        key,
                        parts,
                        Derivations.INDIRECT);
                grant.dependOn(List.copyOf(entered));
                return grant;
              });
    } finally {
      entered.forEach(Resource::exit);
    }
  }

  public Grant importKey(ExportToken token) {
    domain.support().require(KeyKind.EXPORTED);
    KeyLog.key(card.name(), "imported-key", 0, token.length(), token.iova());
    DevxKey key;
    try {
      key = card.ledger().countingFailure(() -> card.importKey(token.object()));
    } catch (RdmaException e) {
      throw Errno.explained(
          e,
          e.reason(),
          "cannot import the key, which must still be open and come from the same adapter: "
              + e.getMessage());
    }
    Parts parts = new Parts(card);
    parts.add(() -> card.destroyKey(key));
    OpenGrant grant =
        new OpenGrant(
            "imported-key",
            token.iova(),
            token.length(),
            token.access(),
            key.value(),
            key.value(),
            parts,
            "an alias of another function's key");
    grant.dependOn(List.of(domain));
    return grant;
  }

  // A strict-order region of its own serves on any device, and needs no indirect key.
  public synchronized RemoteKey flushKey() {
    if (flush == null) {
      domain.support().require(KeyKind.FLUSH);
      flush =
          flushParts.build(
              parts -> {
                Pages page = Pages.allocate(FLUSH_LENGTH);
                parts.add(page::release);
                Order order =
                    Order.of(page.address(), FLUSH_LENGTH, Access.REMOTE_READ)
                        .withIova(0)
                        .withReason("flush-mr");
                Pinned pinned =
                    domain.registrar().register(new Job(domain, order, () -> false)).pinned();
                parts.add(() -> domain.registrar().release(pinned));
                return RemoteKey.of(0, FLUSH_LENGTH, pinned.rkey(), Access.REMOTE_READ);
              });
    }
    return flush;
  }

  public synchronized void close() {
    flushParts.release();
  }
}
