package io.mkey4j.cli.internal.selftest;

import io.mkey4j.cli.internal.device.Failure;
import io.mkey4j.ksm.ExportedKey;
import io.mkey4j.ksm.Grant;
import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.ksm.KeyKind;
import io.mkey4j.ksm.Registration;
import io.mkey4j.mlx5.internal.command.DevxKey;
import io.mkey4j.mlx5.internal.command.KeyLayout;
import io.mkey4j.mlx5.internal.devx.Devx;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.RemoteKey;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Function;
import java.util.stream.IntStream;

/** A raw key for each rule of the firmware that mkey4j relies on and no public source states. */
final class FirmwareKeys {
  private static final int E = CheckFixture.CHUNK;
  private static final long FAR = 1L << 40;
  // Every bit that a random address may have, above those of a huge page.
  private static final long HIGH = (1L << 62) - (1L << 21);
  private static final Access RW = Access.REMOTE_READ_WRITE;

  private FirmwareKeys() {}

  static List<KeyCase> all() {
    return List.of(
        rule("padded-window", b -> window(b, 4115, 77, b.at(0), RW)),
        rule("klm-exact", b -> list(b, b.at(4099), RW, List.of(new Offer.Extent(4099, 1001)))),
        rule("window-origin", b -> window(b, 0, 0, FAR + E / 2 + 4099, RW)),
        rule("spare-entry", b -> window(b, 0, 0, b.at(40), RW)),
        rule("unaligned-children", b -> window(b, 4104, 8, b.at(0), atomic(b))),
        rule(
            "klm-any-iova",
            b ->
                list(
                    b,
                    FAR + 12345,
                    RW,
                    List.of(new Offer.Extent(9001, 333), new Offer.Extent(7, 5000)))),
        rule("nested-keys", FirmwareKeys::nested),
        rule("longest-list", FirmwareKeys::longest),
        rule("atomic-alignment", FirmwareKeys::alignedAtomic),
        rule("shifted-atomic", b -> window(b, 0, 0, b.at(8), atomic(b))),
        rule(
            "narrower-rights",
            b -> list(b, FAR, Access.REMOTE_READ, List.of(new Offer.Extent(0, 4096)))),
        rule("destroy-revokes", b -> list(b, FAR, RW, List.of(new Offer.Extent(0, 4096)))),
        rule("local-children", b -> window(b, 0, 0, b.at(0), RW, Access.LOCAL_WRITE)),
        rule("chosen-index", FirmwareKeys::chosen),
        rule("export-import", FirmwareKeys::imported),
        rule("pooled-bind", b -> pooled(b, 5001, 1001, RW, b.at(LibraryKeys.START + 5001))),
        rule("pooled-nested", b -> pooled(b, 77, 2 * E, RW, b.at(LibraryKeys.START + 77))),
        rule(
            "pooled-invalidate",
            b -> pooled(b, 0, 4096, Access.REMOTE_READ, b.at(LibraryKeys.START))),
        rule("pooled-any-iova", b -> pooled(b, 5001, 9001, RW, FAR + 12345)),
        rule("pooled-high-iova", b -> pooled(b, 0, 4096, RW, HIGH + LibraryKeys.START)),
        rule("pooled-local-children", FirmwareKeys::pooledOverLocal),
        rule("pooled-rights", FirmwareKeys::rebound));
  }

  private static KeyCase rule(String name, Function<CheckFixture, Offer> make) {
    return new KeyCase(
        "firmware." + name,
        "ksm",
        fixture -> {
          fixture.devx();
          return make.apply(fixture);
        });
  }

  private static Access atomic(CheckFixture fixture) {
    Access all = fixture.allRights();
    if (!all.includes(Access.REMOTE_ATOMIC)) {
      throw new Skip("the device has no atomic KSM keys", true);
    }
    return all;
  }

  /** A KSM window of two entities, whose children leave {@code lead} and {@code tail} bytes out. */
  private static Offer window(CheckFixture fixture, int lead, int tail, long start, Access access) {
    return window(fixture, lead, tail, start, access, access);
  }

  private static Offer window(
      CheckFixture fixture, int lead, int tail, long start, Access access, Access below) {
    int first = fixture.region(lead, E - lead, below).lkey();
    int second = fixture.region(E, E - tail, below).lkey();
    List<KeyLayout.Entry> entries = new ArrayList<>();
    for (int i = 0; i < (start % E == 0 ? 2 : 3); i++) {
      entries.add(new KeyLayout.Entry(E, i == 0 ? first : second, fixture.at((long) i * E)));
    }
    int key = fixture.key(new KeyLayout(start, 2L * E, E, entries), access);
    return Offer.of(RemoteKey.of(start + lead, 2L * E - lead - tail, key, access), lead);
  }

  /** A KLM key over a child that has all the memory and every right, so only the key can refuse. */
  private static Offer list(
      CheckFixture fixture, long start, Access access, List<Offer.Extent> extents) {
    KeyLayout layout = layout(fixture, start, extents);
    return new Offer(
        RemoteKey.of(start, layout.length(), fixture.key(layout, access), access), extents);
  }

  private static KeyLayout layout(CheckFixture fixture, long start, List<Offer.Extent> extents) {
    int child = fixture.region(0, CheckFixture.SIZE, fixture.allRights()).lkey();
    return new KeyLayout(
        start,
        extents.stream().mapToLong(Offer.Extent::length).sum(),
        0,
        extents.stream()
            .map(part -> new KeyLayout.Entry(part.length(), child, fixture.at(part.offset())))
            .toList());
  }

  private static Offer nested(CheckFixture fixture) {
    if (fixture.devx().capabilities().maxIndirection() < 2) {
      throw new Skip("max_indirection is below 2", true);
    }
    Offer inner =
        list(fixture, 0, RW, List.of(new Offer.Extent(5000, 100), new Offer.Extent(11, 200)));
    int child = inner.key().rkey();
    int key =
        fixture.key(
            new KeyLayout(
                FAR,
                300,
                0,
                List.of(new KeyLayout.Entry(150, child, 150), new KeyLayout.Entry(150, child, 0))),
            RW);
    return new Offer(
        RemoteKey.of(FAR, 300, key, RW),
        List.of(new Offer.Extent(61, 150), new Offer.Extent(5000, 100), new Offer.Extent(11, 50)));
  }

  private static Offer longest(CheckFixture fixture) {
    int count = fixture.devx().capabilities().maxEntries();
    return list(
        fixture,
        FAR,
        RW,
        IntStream.range(0, count).mapToObj(i -> new Offer.Extent(32L * (count - i), 8)).toList());
  }

  private static Offer alignedAtomic(CheckFixture fixture) {
    Access access = atomic(fixture);
    int size = Math.max(Long.BYTES, fixture.devx().capabilities().atomicAlignment());
    return list(
        fixture,
        FAR + 8,
        access,
        List.of(new Offer.Extent(9L * size, size), new Offer.Extent(size, 3L * size)));
  }

  private static Offer pooled(
      CheckFixture fixture, int offset, int length, Access access, long iova) {
    Grant grant = LibraryKeys.withPooledGrants(fixture).rebased(offset, length, access, iova);
    return LibraryKeys.derived(fixture, LibraryKeys.checkPooled(grant), LibraryKeys.START + offset);
  }

  private static Offer rebound(CheckFixture fixture) {
    Registration local = LibraryKeys.localRegion(fixture, "pooled");
    // The pool then has this one key.
    LibraryKeys.checkPooled(local.grant(0, 4096, RW)).close();
    return LibraryKeys.derived(
        fixture,
        LibraryKeys.checkPooled(local.grant(0, 64, Access.REMOTE_READ)),
        LibraryKeys.START);
  }

  private static Offer pooledOverLocal(CheckFixture fixture) {
    Grant grant =
        LibraryKeys.localRegion(fixture, "pooled")
            .rebased(0, 4096, RW, fixture.at(LibraryKeys.START));
    return LibraryKeys.derived(fixture, LibraryKeys.checkPooled(grant), LibraryKeys.START);
  }

  private static Offer chosen(CheckFixture fixture) {
    LibraryKeys.domain(fixture, KeyKind.SYMMETRIC);
    Devx devx = fixture.devx();
    int index = devx.capabilities().symmetricBase() + LibraryKeys.lastSlot(fixture);
    DevxKey key =
        devx.create(layout(fixture, FAR, List.of(new Offer.Extent(0, 4096))), RW, 0, index);
    fixture.later(key::destroy);
    if (key.value() >>> 8 != index) {
      throw new Failure("asked for index 0x%x, but got 0x%x".formatted(index, key.value() >>> 8));
    }
    return Offer.of(RemoteKey.of(FAR, 4096, key.value(), RW), 0);
  }

  private static Offer imported(CheckFixture fixture) {
    KeyDomain importer = LibraryKeys.domain(fixture, KeyKind.EXPORTED);
    ExportedKey exported = LibraryKeys.pool(fixture, KeyKind.EXPORTED, RW).export(RW);
    fixture.later(exported::close);
    Grant alias = importer.importKey(exported.token());
    fixture.later(alias::close);
    return Offer.of(alias.remote(), LibraryKeys.START);
  }
}
