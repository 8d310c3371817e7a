package io.mkey4j.cli.internal.selftest;

import io.mkey4j.cli.internal.device.Failure;
import io.mkey4j.cli.internal.device.GpuMemory;
import io.mkey4j.gpu.Vendor;
import io.mkey4j.ksm.Feature;
import io.mkey4j.ksm.Features;
import io.mkey4j.ksm.Grant;
import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.ksm.KeyKind;
import io.mkey4j.ksm.Plan;
import io.mkey4j.ksm.Registration;
import io.mkey4j.ksm.Request;
import io.mkey4j.ksm.Settings;
import io.mkey4j.mlx5.internal.umr.BindTrial;
import io.mkey4j.mlx5.internal.umr.UmrPoster;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.Completion;
import io.mkey4j.verbs.CompletionChannel;
import io.mkey4j.verbs.Connection;
import io.mkey4j.verbs.RemoteKey;
import io.mkey4j.verbs.internal.qp.QueuePeer;
import io.mkey4j.verbs.internal.seam.Pd;
import io.mkey4j.verbs.internal.seam.Peer;
import io.mkey4j.verbs.internal.seam.WorkRequest;
import java.time.Duration;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.function.Function;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/** The checks of one process, which is its own peer. */
public final class LocalChecks {
  private static final int GRANTS = 300;
  private static final Duration MESSAGE_TIMEOUT = Duration.ofSeconds(30);

  private final Pd pd;
  private final Settings settings;
  private final List<String> required;
  private final @Nullable KeyVerifier verifier;
  private final List<Outcome> outcomes = new ArrayList<>();

  /** {@code verifier} is null on a device with no queue pairs. */
  public LocalChecks(
      Pd pd, Settings settings, List<String> required, @Nullable KeyVerifier verifier) {
    this.pd = pd;
    this.settings = settings;
    this.required = required;
    this.verifier = verifier;
  }

  public List<Outcome> run(Features features) {
    for (KeyCase keyCase : KeyCase.all()) {
      check(
          keyCase.name(),
          keyCase.feature(),
          fixture -> {
            Offer offer = keyCase.make().apply(fixture);
            String proved = verifier().prove(offer, MemoryAccessor.of(fixture.memory));
            fixture.revoke();
            verifier().revoked(offer.key());
            return proved + "; revoked";
          });
    }
    check("firmware.placeholder-parking", "ksm", this::parking);
    check("firmware.pooled-tags", "ksm", this::pooledTags);
    check("firmware.pooled-query", "ksm", this::pooledQuery);
    check("firmware.flush-key", "verbs", this::flush);
    check("lkey.direct", "verbs", fixture -> localKey(fixture, Plan.Strategy.DIRECT));
    check("lkey.chunked", "ksm", fixture -> localKey(fixture, Plan.Strategy.CHUNKED));
    check("message", "verbs", this::message);
    for (Vendor vendor : Vendor.values()) {
      String name = vendor.toString().toLowerCase(Locale.ROOT);
      check("gpu." + name, name, fixture -> gpu(fixture, vendor, features.get(name)));
    }
    outcomes.add(bytesMoved(verifier == null ? 0 : verifier.moved()));
    return outcomes;
  }

  static Outcome bytesMoved(long bytes) {
    return Outcome.of(
        "bytes-moved",
        true,
        () -> {
          if (bytes == 0) {
            throw new Failure("no byte moved, so nothing is proved");
          }
          return bytes + " bytes compared";
        });
  }

  private void check(String name, String feature, Function<CheckFixture, String> body) {
    outcomes.add(
        Outcome.of(
            name,
            required.contains(feature),
            () -> {
              try (CheckFixture fixture = new CheckFixture(pd, settings)) {
                return body.apply(fixture);
              }
            }));
  }

  private KeyVerifier verifier() {
    if (verifier == null) {
      throw new Skip(pd.deviceName() + " has no queue pairs", false);
    }
    return verifier;
  }

  // The receiver hears of it through a completion channel, which takes the card's interrupt.
  private String message(CheckFixture fixture) {
    int size = 24;
    byte[] bytes = verifier().pattern(size);
    Registration key = LibraryKeys.registered(fixture, Plan.Strategy.DIRECT, Access.LOCAL_WRITE);
    fixture.memory.put(key.address(), bytes);
    try (CompletionChannel channel = CompletionChannel.open(pd);
        Connection sender = Connection.builder(pd).messages(1).open();
        Connection receiver = Connection.builder(pd).messages(1).channel(channel).open()) {
      receiver.receive(1, key, size, 2 * size);
      sender.connect(receiver.address());
      receiver.connect(sender.address());
      sender.send(1, key, 0, size);
      sender.await(MESSAGE_TIMEOUT).forEach(Completion::check);
      List<Completion> received =
          channel.await(MESSAGE_TIMEOUT).isEmpty() ? List.of() : receiver.poll();
      received.forEach(Completion::check);
      if (received.size() != 1 || received.get(0).length() != size) {
        throw new Failure("the channel told of no message of " + size + " bytes");
      }
      verifier().same("a message", bytes, fixture.memory.get(key.address() + size, size));
      return "%s bytes through port %s and GID %s"
          .formatted(size, sender.port(), sender.gidIndex());
    }
  }

  private String parking(CheckFixture fixture) {
    Registration pool = LibraryKeys.registered(fixture, Plan.Strategy.CHUNKED, Access.REMOTE_READ);
    return revokedStayRefused(fixture, () -> pool.rebased(0, 64, Access.REMOTE_READ, 0));
  }

  private String pooledTags(CheckFixture fixture) {
    Registration pool = LibraryKeys.withPooledGrants(fixture);
    return revokedStayRefused(
        fixture, () -> LibraryKeys.checkPooled(pool.rebased(0, 64, Access.REMOTE_READ, 0)));
  }

  private String pooledQuery(CheckFixture fixture) {
    LibraryKeys.checkPooled(
            LibraryKeys.localRegion(fixture, "pooled").grant(0, 8, Access.REMOTE_READ))
        .close();
    UmrPoster poster = UmrPoster.on(pd, Runnable::run, System::nanoTime, null);
    fixture.later(() -> poster.close("the check is over"));
    String obstacle = poster.obstacle();
    if (obstacle != null) {
      throw new Skip(obstacle, false);
    }
    BindTrial.Failure failure =
        BindTrial.run(
            pd,
            fixture.devx(),
            poster,
            refusal -> {
              throw new Skip(String.valueOf(refusal.getMessage()), true);
            });
    if (failure != null) {
      throw failure.wrongAnswer() ? new Failure(failure.why()) : new Skip(failure.why(), false);
    }
    return "firmware showed two binds and their invalidations";
  }

  // The keys have one address, so that only their values keep them apart.
  private String revokedStayRefused(CheckFixture fixture, Supplier<Grant> grants) {
    Map<Integer, RemoteKey> revoked = new LinkedHashMap<>();
    for (int i = 0; i < GRANTS; i++) {
      try (Grant grant = grants.get()) {
        if (revoked.put(grant.rkey(), grant.remote()) != null) {
          throw new Failure("grant " + i + " has the value of a revoked one");
        }
      }
    }
    try (Grant live = grants.get()) {
      verifier()
          .prove(Offer.of(live.remote(), LibraryKeys.START), MemoryAccessor.of(fixture.memory));
      revoked.values().forEach(verifier()::revoked);
    }
    return "%s grants on %s indexes all differ, and stay refused"
        .formatted(GRANTS, revoked.keySet().stream().map(key -> key >>> 8).distinct().count());
  }

  private String flush(CheckFixture fixture) {
    KeyDomain domain = LibraryKeys.domain(fixture, KeyKind.FLUSH);
    RemoteKey flush = domain.flushKey();
    Registration target =
        fixture.register(
            domain,
            Request.of(fixture.at(0), 4096, Access.REMOTE_READ_WRITE).relaxedOrdering(true));
    Peer peer = verifier().peer();
    byte[] bytes = verifier().pattern(4096);
    peer.write(target.rkey(), target.iova(), bytes);
    peer.read(flush.rkey(), flush.iova(), 8);
    verifier().same("a flushed write", bytes, fixture.memory.get(fixture.at(0), bytes.length));
    KeyVerifier.refused(
        "a read past the flush key", () -> peer.read(flush.rkey(), flush.iova(), 9));
    KeyVerifier.refused(
        "a write to the flush key", () -> peer.write(flush.rkey(), flush.iova(), new byte[1]));
    return "a relaxed write is in memory after a read of the flush key";
  }

  private String localKey(CheckFixture fixture, Plan.Strategy strategy) {
    Registration key = LibraryKeys.registered(fixture, strategy, Access.LOCAL_WRITE);
    if (!(verifier().peer() instanceof QueuePeer peer)) {
      throw new Skip("the simulator posts no work requests", true);
    }
    int size = 256;
    long far = fixture.at(0);
    int rkey = fixture.region(0, size, Access.REMOTE_READ_WRITE).rkey();
    List<Long> places =
        new ArrayList<>(List.of(key.address(), key.address() + key.length() - size));
    key.plan().chunks().stream().skip(1).forEach(chunk -> places.add(chunk.address() - size / 2));
    for (long place : places) {

      byte[] bytes = verifier().pattern(size);
      fixture.memory.put(far, bytes);
      peer.run(new WorkRequest(WorkRequest.Operation.READ, place, key.lkey(), far, rkey, size));
      verifier().same("a read into the local key", bytes, fixture.memory.get(place, size));
      bytes = verifier().pattern(size);
      fixture.memory.put(place, bytes);
      peer.run(new WorkRequest(WorkRequest.Operation.WRITE, place, key.lkey(), far, rkey, size));
      verifier().same("a write from the local key", bytes, peer.read(rkey, far, size));
    }
    return "source and target of work requests at both ends and %s cuts"
        .formatted(places.size() - 2);
  }

  private String gpu(CheckFixture fixture, Vendor vendor, Feature feature) {
    if (!feature.usable()) {
      throw new Skip(feature.reason().orElse("not usable"), false);
    }
    KeyDomain domain = fixture.domain(Plan.Strategy.DIRECT);
    GpuMemory memory = new GpuMemory(domain, vendor, CheckFixture.SIZE, 0);
    fixture.later(memory::close);
    Registration key = memory.register(domain, CheckFixture.SIZE, (phase, done, total) -> {});
    fixture.later(key::close);
    Offer offer = new Offer(key.remote(), List.of(new Offer.Extent(0, CheckFixture.SIZE)));
    String proved = verifier().prove(offer, MemoryAccessor.of(memory));
    fixture.revoke();
    verifier().revoked(offer.key());
    return memory.describe() + ": " + proved + "; revoked";
  }
}
