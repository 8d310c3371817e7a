package io.mkey4j.ksm.internal.domain;

import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.ksm.Lease;
import io.mkey4j.ksm.PendingRegistration;
import io.mkey4j.ksm.Registration;
import io.mkey4j.ksm.Registrations;
import io.mkey4j.ksm.Request;
import io.mkey4j.ksm.internal.cache.CacheOptions;
import io.mkey4j.ksm.internal.cache.RegionCache;
import io.mkey4j.ksm.internal.cache.SendQueues;
import io.mkey4j.ksm.internal.key.RegistrationHandle;
import io.mkey4j.ksm.internal.key.TrackedRegistration;
import io.mkey4j.ksm.internal.lifecycle.Node;
import io.mkey4j.ksm.internal.pin.RegistrationTask;
import io.mkey4j.ksm.internal.settings.CachePolicy;
import io.mkey4j.ksm.internal.spi.CachedRange;
import io.mkey4j.ksm.internal.spi.ForeignKeys;
import io.mkey4j.ksm.internal.spi.RegistrationSpec;
import io.mkey4j.verbs.Access;
import java.util.ArrayList;
import java.util.List;
import java.util.function.BooleanSupplier;
import java.util.function.Function;
import java.util.function.Predicate;
import org.jspecify.annotations.Nullable;

/** The one implementation of {@link ForeignKeys}. */
final class DomainForeignKeys implements ForeignKeys, SendQueues.Foreign {
  private final Domain domain;
  private final Node owner;
  private final Resolver resolver;
  private final RegionCache cache;
  private final String name;

  DomainForeignKeys(String name, Domain domain, Node owner, Resolver resolver) {
    this.domain = domain;
    this.owner = owner;
    this.resolver = resolver;
    this.name = name;
    CacheOptions options = CacheOptions.from(domain.settings(), CachePolicy.MANUAL, false);
    cache =
        new RegionCache(
            name,
            owner,
            domain.callbacks(),
            domain.pinner(name + "-cache", resolver),
            null,
            options,
            domain.sendQueues());
  }

  @Override
  public RegionCache cache() {
    return cache;
  }

  @Override
  public void start() {
    owner.whenDeallocated(
        () -> {
          domain.sendQueues().remove(this);
          domain.caches().remove(cache);
        });
    domain.caches().add(cache);
    domain.sendQueues().add(this);
    cache.giveWayOn(domain.hca().pd());
  }

  @Override
  public void own(long address, long length, Node memory) {
    cache.own(address, length, memory);
  }

  @Override
  public @Nullable Lease acquireIfOurs(long address, long length, Access access) {
    if (!owner.tryEnter()) {
      return null;
    }
    try {
      return resolver.acquireIfOurs(address, length, access);
    } finally {
      owner.exit();
    }
  }

  @Override
  public void dropStale(long address, long length, Predicate<CachedRange> stale) {
    cache.dropStale(address, length, stale);
  }

  @Override
  public Registration register(Request request) {
    return register(domain, specOf(request), () -> false, RegistrationHandle::new);
  }

  @Override
  public PendingRegistration registerAsync(Request request) {
    RegistrationSpec spec = specOf(request);
    return domain.start(
        spec, cancelled -> register(domain, spec, cancelled, RegistrationHandle::new), () -> {});
  }

  @Override
  public Registrations registerSegments(Request request) {
    RegistrationSpec spec = specOf(request);
    return RegistrationGroup.segments(domain, owner.whileOpen(() -> resolved(spec)), this::member);
  }

  @Override
  public Registrations registerOnAll(List<? extends KeyDomain> domains, Request request) {
    RegistrationSpec spec = specOf(request);
    return RegistrationGroup.onAll(domains, owner.whileOpen(() -> resolved(spec)), this::member);
  }

  @Override
  public Node lend(Request request) {
    RegistrationSpec spec = specOf(request);
    Access beneath = domain.context().beneath(spec.access());
    return register(
        domain,
        spec.part(0, spec.length(), beneath, spec.reason()),
        () -> false,
        made -> {
          cache.borrow(made.pinned(), made);
          return made;
        });
  }

  @Override
  public @Nullable Lease tryBorrowed(long address, long length, Access access) {
    return cache.tryBorrowed(address, length, access);
  }

  private Registration member(Domain on, RegistrationSpec spec) {
    return register(on, spec, () -> false, RegistrationHandle::new);
  }

  private RegistrationSpec specOf(Request request) {
    RegistrationSpec spec = RegistrationSpec.of(request);
    if (spec.onDemand()) {
      throw new IllegalArgumentException(
          "onDemand is for host memory: " + owner + " pins what it registers");
    }
    return spec.reason() == null ? spec.withReason(name) : spec;
  }

  private RegistrationSpec resolved(RegistrationSpec spec) {
    return spec.withMemoryKind(resolver.memoryKindOf(spec.address(), spec.length()));
  }

  private <H> H register(
      Domain on,
      RegistrationSpec asked,
      BooleanSupplier cancelled,
      Function<TrackedRegistration, H> handle) {
    List<Node> memory = cache.ownersOf(asked.address(), asked.length());
    List<Node> owners = new ArrayList<>(List.of(owner));
    owners.addAll(memory);
    if (!on.equals(domain)) {
      owners.add(on);
    }
    Runnable release = () -> memory.forEach(Node::releaseAndClose);
    return Node.whileAllOpen(
        owners,
        () -> {
          on.hca().pd().loss().check();
          RegistrationTask task = on.context().task(owners, resolved(asked)).cancelledIf(cancelled);
          memory.forEach(each -> each.retain(1));
          return on.context().register(task, release, handle);
        });
  }
}
