package io.mkey4j.cli.internal.selftest;

import io.mkey4j.cli.internal.target.Failure;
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
import java.util.List;
import java.util.Optional;

/** Each strategy, each kind of key and the cache, through the public API. */
final class LibraryKeys {
  static final int START = 4096 + 256;
  static final int LENGTH = 3 * Workbench.CHUNK;
  private static final Access RW = Access.REMOTE_READ_WRITE;

  private LibraryKeys() {}

  static List<Subject> all() {
    return List.of(
        new Subject("strategy.direct", "verbs", b -> strategy(b, Plan.Strategy.DIRECT)),
        new Subject("strategy.prefaulted", "verbs", b -> strategy(b, Plan.Strategy.PREFAULTED)),
        new Subject("strategy.chunked", "ksm", b -> strategy(b, Plan.Strategy.CHUNKED)),
        new Subject(
            "key.grant",
            "verbs",
            b ->
                derived(
                    b,
                    pool(b, KeyKind.GRANT, RW).grant(5001, LENGTH - 9000, Access.REMOTE_READ),
                    START + 5001)),
        new Subject(
            "key.rebased",
            "verbs",
            b ->
                derived(
                    b,
                    pool(b, KeyKind.REBASED, RW).rebased(0, LENGTH, RW, START % Libc.pageSize()),
                    START)),
        new Subject("key.atomic", "verbs", LibraryKeys::atomic),
        new Subject("key.gathered", "ksm", LibraryKeys::gathered),
        new Subject(
            "key.symmetric",
            "ksm",
            b ->
                derived(
                    b,
                    pool(b, KeyKind.SYMMETRIC, RW).symmetricKey(lastSlot(b), RW, 1L << 40),
                    START)),
        new Subject(
            "key.exported",
            "ksm",
            b -> derived(b, pool(b, KeyKind.EXPORTED, RW).export(RW), START)),
        new Subject("key.on-demand", "verbs", LibraryKeys::onDemand),
        new Subject("cache", "verbs", LibraryKeys::cached));
  }

  static Registration registered(Workbench bench, Plan.Strategy strategy, Access access) {
    if (strategy == Plan.Strategy.CHUNKED) {
      bench.devx();
    }
    return registered(bench, bench.domain(strategy), strategy, access);
  }

  static Registration pool(Workbench bench, KeyKind kind, Access access) {
    return registered(bench, domain(bench, kind), best(bench), access);
  }

  static KeyDomain domain(Workbench bench, KeyKind kind) {
    KeyDomain domain = bench.domain(best(bench));
    Optional<String> missing = domain.missingCapability(kind);
    if (missing.isPresent()) {
      throw new Skip(missing.get(), !missing.get().contains("no KSM"));
    }
    return domain;
  }

  /** Applications count their slots from 0, so the last is the least likely to be taken. */
  static int lastSlot(Workbench bench) {
    return bench.devx().capabilities().symmetricSlots() - 1;
  }

  private static Registration registered(
      Workbench bench, KeyDomain domain, Plan.Strategy strategy, Access access) {
    Registration key =
        bench.register(domain, Request.of(bench.at(START), LENGTH, access).relaxedOrdering(false));
    if (key.plan().strategy() != strategy) {
      throw new Failure(
          "asked for %s, but got %s: %s"
              .formatted(strategy, key.plan().strategy(), key.plan().explain()));
    }
    return key;
  }

  private static Plan.Strategy best(Workbench bench) {
    return bench.hasKsm() ? Plan.Strategy.CHUNKED : Plan.Strategy.DIRECT;
  }

  private static Offer strategy(Workbench bench, Plan.Strategy strategy) {
    return Offer.of(registered(bench, strategy, bench.allRights()).remote(), START);
  }

  private static Offer derived(Workbench bench, Grant grant, int offset) {
    bench.later(grant::close);
    if (bench.hasKsm() && !grant.explain().startsWith("an indirect key")) {
      throw new Failure("the device has KSM, but the key is " + grant.explain());
    }
    return Offer.of(grant.remote(), offset);
  }

  private static Offer atomic(Workbench bench) {
    if (!bench.allRights().includes(Access.REMOTE_ATOMIC)) {
      throw new Skip("the device has no atomic keys", true);
    }
    return derived(bench, pool(bench, KeyKind.ATOMIC, bench.allRights()).atomicKey(), START);
  }

  private static Offer gathered(Workbench bench) {
    KeyDomain domain = domain(bench, KeyKind.GATHERED);
    Registration first = bench.register(domain, Request.of(bench.at(0), 4096, RW));
    Registration second = bench.register(domain, Request.of(bench.at(8192), 4096, RW));
    Grant grant =
        domain.gather(
            List.of(Piece.of(second, 3, 1001), Piece.of(first, 2000, 77), Piece.of(first, 1, 13)),
            RW,
            4096);
    bench.later(grant::close);
    return new Offer(
        grant.remote(),
        List.of(new Offer.Extent(8195, 1001), new Offer.Extent(2000, 77), new Offer.Extent(1, 13)));
  }

  private static Offer onDemand(Workbench bench) {
    Registration key =
        bench.register(
            domain(bench, KeyKind.ON_DEMAND),
            Request.of(bench.at(START), LENGTH, RW).onDemand(true));
    key.prefetch(0, 4096);
    return Offer.of(key.remote(), START);
  }

  private static Offer cached(Workbench bench) {
    RegistrationCache cache = bench.domain(Plan.Strategy.DIRECT).cache();
    RegistrationCache.Attachment attachment = cache.attach(bench.at(0), Workbench.SIZE, RW);
    bench.later(attachment::close);
    cache.acquire(bench.at(0), Workbench.SIZE, RW).close();
    long hits = cache.stats().hits();
    try (Lease lease = cache.acquire(bench.at(0), Workbench.SIZE, RW)) {
      if (cache.stats().hits() != hits + 1) {
        throw new Failure("a second acquire of attached memory missed the cache");
      }
      return Offer.of(lease.remote(), 0);
    }
  }
}
