package io.mkey4j.cli.internal.selftest;

import io.mkey4j.cli.internal.device.Failure;
import io.mkey4j.ksm.Grant;
import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.ksm.KeyKind;
import io.mkey4j.ksm.Lease;
import io.mkey4j.ksm.Piece;
import io.mkey4j.ksm.Plan;
import io.mkey4j.ksm.Registration;
import io.mkey4j.ksm.RegistrationCache;
import io.mkey4j.ksm.Request;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.internal.os.Libc;
import io.mkey4j.verbs.internal.util.Teardown;
import java.util.List;
import java.util.Optional;

/** Each strategy, each kind of key and the cache, through the public API. */
final class LibraryKeys {
  static final int START = 4096 + 256;
  static final int LENGTH = 3 * CheckFixture.CHUNK;
  private static final Access RW = Access.REMOTE_READ_WRITE;

  private LibraryKeys() {}

  static List<KeyCase> all() {
    return List.of(
        new KeyCase("strategy.direct", "verbs", b -> strategy(b, Plan.Strategy.DIRECT)),
        new KeyCase("strategy.prefaulted", "verbs", b -> strategy(b, Plan.Strategy.PREFAULTED)),
        new KeyCase("strategy.chunked", "ksm", b -> strategy(b, Plan.Strategy.CHUNKED)),
        new KeyCase(
            "key.grant",
            "verbs",
            b ->
                derived(
                    b,
                    pool(b, KeyKind.GRANT, RW).grant(5001, LENGTH - 9000, Access.REMOTE_READ),
                    START + 5001)),
        new KeyCase(
            "key.rebased",
            "verbs",
            b ->
                derived(
                    b,
                    pool(b, KeyKind.REBASED, RW).rebased(0, LENGTH, RW, START % Libc.pageSize()),
                    START)),
        new KeyCase("key.grant-only", "verbs", LibraryKeys::grantOnly),
        new KeyCase("key.pooled", "ksm", LibraryKeys::pooledAfterTrial),
        new KeyCase("key.atomic", "verbs", LibraryKeys::atomic),
        new KeyCase("key.gathered", "ksm", LibraryKeys::gathered),
        new KeyCase(
            "key.symmetric",
            "ksm",
            b ->
                derived(
                    b,
                    pool(b, KeyKind.SYMMETRIC, RW).symmetricKey(lastSlot(b), RW, 1L << 40),
                    START)),
        new KeyCase(
            "key.exported",
            "ksm",
            b -> derived(b, pool(b, KeyKind.EXPORTED, RW).export(RW), START)),
        new KeyCase("key.on-demand", "verbs", LibraryKeys::onDemand),
        new KeyCase("cache", "verbs", LibraryKeys::cached));
  }

  static Registration registered(CheckFixture fixture, Plan.Strategy strategy, Access access) {
    if (strategy == Plan.Strategy.CHUNKED) {
      fixture.devx();
    }
    return registered(fixture, fixture.domain(strategy), strategy, access);
  }

  static Registration pool(CheckFixture fixture, KeyKind kind, Access access) {
    return registered(fixture, domain(fixture, kind), best(fixture), access);
  }

  /** Chunks in a domain whose grants are pooled. */
  static Registration withPooledGrants(CheckFixture fixture) {
    fixture.devx();
    return registered(
        fixture, fixture.domain(Plan.Strategy.CHUNKED, "pooled"), Plan.Strategy.CHUNKED, RW);
  }

  /** One region with only local rights, in a domain with this value of {@code ksm.grants}. */
  static Registration localRegion(CheckFixture fixture, String grants) {
    fixture.devx();
    return fixture.register(
        fixture.domain(Plan.Strategy.DIRECT, grants),
        Request.of(fixture.at(START), LENGTH, Access.LOCAL_WRITE).grantOnly(RW));
  }

  /** Fails unless the grant's key is a pooled one. */
  static Grant checkPooled(Grant grant) {
    if (grant.explain().contains("created by firmware") || !grant.isIndirect()) {
      String why = "the key is " + grant.explain();
      grant.close();
      throw why.contains("max_indirection") || why.contains("umr_indirect_mkey_disabled")
          ? new Skip(why, true)
          : why.contains("EOPNOTSUPP") ? new Skip(why, false) : new Failure(why);
    }
    return grant;
  }

  static KeyDomain domain(CheckFixture fixture, KeyKind kind) {
    KeyDomain domain = fixture.domain(best(fixture));
    Optional<String> missing = domain.missingCapability(kind);
    if (missing.isPresent()) {
      throw new Skip(missing.get(), !missing.get().contains("no KSM"));
    }
    return domain;
  }

  /** Applications count their slots from 0, so the last is the least likely to be taken. */
  static int lastSlot(CheckFixture fixture) {
    return fixture.devx().capabilities().symmetricSlots() - 1;
  }

  private static Registration registered(
      CheckFixture fixture, KeyDomain domain, Plan.Strategy strategy, Access access) {
    Registration key =
        fixture.register(
            domain, Request.of(fixture.at(START), LENGTH, access).relaxedOrdering(false));
    if (key.plan().strategy() != strategy) {
      throw new Failure(
          "asked for %s, but got %s: %s"
              .formatted(strategy, key.plan().strategy(), key.plan().explain()));
    }
    return key;
  }

  private static Plan.Strategy best(CheckFixture fixture) {
    return fixture.hasKsm() ? Plan.Strategy.CHUNKED : Plan.Strategy.DIRECT;
  }

  private static Offer strategy(CheckFixture fixture, Plan.Strategy strategy) {
    return Offer.of(registered(fixture, strategy, fixture.allRights()).remote(), START);
  }

  static Offer derived(CheckFixture fixture, Grant grant, int offset) {
    fixture.later(grant::close);
    if (fixture.hasKsm() && !grant.explain().startsWith("an indirect key")) {
      throw new Failure("the device has KSM, but the key is " + grant.explain());
    }
    return Offer.of(grant.remote(), offset);
  }

  private static Offer grantOnly(CheckFixture fixture) {
    Registration local =
        fixture.register(
            domain(fixture, KeyKind.GRANT),
            Request.of(fixture.at(START), LENGTH, Access.LOCAL_WRITE).grantOnly(RW));
    return derived(fixture, local.grant(77, LENGTH - 99, RW), START + 77);
  }

  private static Offer pooledAfterTrial(CheckFixture fixture) {
    Grant grant = localRegion(fixture, "auto").grant(77, 5001, RW);
    return derived(fixture, checkPooled(grant), START + 77);
  }

  private static Offer atomic(CheckFixture fixture) {
    if (!fixture.allRights().includes(Access.REMOTE_ATOMIC)) {
      throw new Skip("the device has no atomic keys", true);
    }
    return derived(fixture, pool(fixture, KeyKind.ATOMIC, fixture.allRights()).atomicKey(), START);
  }

  private static Offer gathered(CheckFixture fixture) {
    KeyDomain domain = domain(fixture, KeyKind.GATHERED);
    Registration first = fixture.register(domain, Request.of(fixture.at(0), 4096, RW));
    Registration second = fixture.register(domain, Request.of(fixture.at(8192), 4096, RW));
    Grant grant =
        domain.gather(
            List.of(Piece.of(second, 3, 1001), Piece.of(first, 2000, 77), Piece.of(first, 1, 13)),
            RW,
            4096);
    fixture.later(grant::close);
    return new Offer(
        grant.remote(),
        List.of(new Offer.Extent(8195, 1001), new Offer.Extent(2000, 77), new Offer.Extent(1, 13)));
  }

  private static Offer onDemand(CheckFixture fixture) {
    Registration key =
        fixture.register(
            domain(fixture, KeyKind.ON_DEMAND),
            Request.of(fixture.at(START), LENGTH, RW).onDemand(true));
    key.prefetch(0, 4096);
    return Offer.of(key.remote(), START);
  }

  private static Offer cached(CheckFixture fixture) {
    RegistrationCache cache = fixture.domain(Plan.Strategy.DIRECT).cache();
    RegistrationCache.Attachment attachment = cache.attach(fixture.at(0), CheckFixture.SIZE, RW);
    fixture.later(attachment::close);
    cache.acquire(fixture.at(0), CheckFixture.SIZE, RW).close();
    long hits = cache.stats().hits();
    Lease lease = cache.acquire(fixture.at(0), CheckFixture.SIZE, RW);
    // Where peers are trusted, the key outlives the lease, and ends with the attachment.
    fixture.later(() -> Teardown.all(lease::close, attachment::close));
    if (cache.stats().hits() != hits + 1) {
      throw new Failure("a second acquire of attached memory missed the cache");
    }
    return Offer.of(lease.remote(), 0);
  }
}
