package io.mkey4j.ksm.internal.domain;

import io.mkey4j.ksm.Registration;
import io.mkey4j.ksm.RegistrationCache;
import io.mkey4j.ksm.internal.cache.CacheOptions;
import io.mkey4j.ksm.internal.cache.RegionCache;
import io.mkey4j.ksm.internal.key.RegistrationHandle;
import io.mkey4j.ksm.internal.key.TrackedRegistration;
import io.mkey4j.ksm.internal.lifecycle.Resource;
import io.mkey4j.ksm.internal.pin.RegistrationTask;
import io.mkey4j.ksm.internal.settings.CachePolicy;
import io.mkey4j.ksm.internal.spi.CachedRange;
import io.mkey4j.ksm.internal.spi.ForeignKeys;
import io.mkey4j.ksm.internal.spi.RegistrationSpec;
import java.util.concurrent.atomic.AtomicBoolean;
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
    // Until this returns, running it is the caller's business.
    AtomicBoolean due = new AtomicBoolean();
    Registration made =
        domain
            .context()
            .register(
                new RegistrationTask(domain, spec, () -> false),
                owner,
                outcome ->
                    new TrackedRegistration(domain.context(), spec, outcome) {
                      @Override
                      protected void release() {
                        super.release();
                        if (due.getAndSet(false)) {
                          afterwards.run();
                        }
                      }
                    },
                RegistrationHandle::new);
    due.set(true);
    return made;
  }

  @Override
  public void close() {
    domain.caches().remove(cache);
    cache.close();
  }
}
