package io.mkey4j.ksm.internal.domain;

import io.mkey4j.ksm.Registration;
import io.mkey4j.ksm.RegistrationCache;
import io.mkey4j.ksm.internal.cache.CacheOptions;
import io.mkey4j.ksm.internal.cache.RegionCache;
import io.mkey4j.ksm.internal.key.RegistrationHandle;
import io.mkey4j.ksm.internal.key.TrackedRegistration;
import io.mkey4j.ksm.internal.lifecycle.Resource;
import io.mkey4j.ksm.internal.settings.CachePolicy;
import io.mkey4j.ksm.internal.spi.CachedRange;
import io.mkey4j.ksm.internal.spi.ForeignKeys;
import io.mkey4j.ksm.internal.spi.RegistrationSpec;
import io.mkey4j.verbs.internal.util.Teardown;
import java.util.List;
import java.util.function.Predicate;

/** The one implementation of {@link ForeignKeys}. */
final class DomainForeignKeys implements ForeignKeys {
  private final Domain domain;
  private final Resource owner;
  private final RegionCache cache;

  DomainForeignKeys(String name, Domain domain, Resource owner, Resolver resolver) {
    this.domain = domain;
    this.owner = owner;
    CacheOptions options = CacheOptions.from(domain.settings(), CachePolicy.MANUAL);
    cache = new RegionCache(name, owner, domain.pinner(name + "-cache", resolver), null, options);
    domain.caches().add(cache);
  }

  @Override
  public RegistrationCache cache() {
    return cache;
  }

  @Override
  public void dropStale(long address, long length, Predicate<CachedRange> stale) {
    cache.dropStale(address, length, stale);
  }

  @Override
  public Registration register(RegistrationSpec spec, Runnable afterwards) {
    TrackedRegistration registration =
        new TrackedRegistration(domain.context(), spec, domain.context().pin(spec)) {
          @Override
          protected void release() {
            Teardown.all(super::release, afterwards);
          }
        };
    registration.dependOn(List.of(owner));
    return new RegistrationHandle(registration);
  }

  @Override
  public void close() {
    domain.caches().remove(cache);
    cache.close();
  }
}
