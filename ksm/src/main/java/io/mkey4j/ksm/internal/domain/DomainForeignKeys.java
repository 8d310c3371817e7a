package io.mkey4j.ksm.internal.domain;

import io.mkey4j.ksm.Grant;
import io.mkey4j.ksm.Lease;
import io.mkey4j.ksm.Registration;
import io.mkey4j.ksm.internal.cache.CacheOptions;
import io.mkey4j.ksm.internal.cache.RegionCache;
import io.mkey4j.ksm.internal.key.DerivedKeys;
import io.mkey4j.ksm.internal.key.RegistrationHandle;
import io.mkey4j.ksm.internal.key.TrackedGrant;
import io.mkey4j.ksm.internal.key.TrackedRegistration;
import io.mkey4j.ksm.internal.lifecycle.Resource;
import io.mkey4j.ksm.internal.pin.PinnedRange;
import io.mkey4j.ksm.internal.pin.RegistrationTask;
import io.mkey4j.ksm.internal.settings.CachePolicy;
import io.mkey4j.ksm.internal.spi.MemoryKind;
import io.mkey4j.ksm.internal.spi.RegistrationSpec;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.internal.util.Ranges;
import io.mkey4j.verbs.internal.util.Teardown;
import java.util.List;

/**
 * The hook by which a module above makes keys, cached or not, for memory that is not the host's.
 */
public final class DomainForeignKeys {
  /** Says how a range is to be registered. It is asked on a miss. */
  public interface Resolver {
    MemoryKind memoryKindOf(long address, long length);
  }

  private final Domain domain;
  private final Resource owner;
  private final RegionCache cache;

  /** {@code owner} depends on the domain, and calls {@link #close} as it is released. */
  public DomainForeignKeys(String name, Domain domain, Resource owner, Resolver resolver) {
    this.domain = domain;
    this.owner = owner;
    CacheOptions host = CacheOptions.from(domain.settings());
    // Every entry is kept, because the owner finds out for itself which are stale.
    CacheOptions options =
        new CacheOptions(CachePolicy.MANUAL, host.maxRegions(), host.maxBytes(), host.stripes());
    cache = new RegionCache(name, owner, domain.pinner(name + "-cache", resolver), options);
    domain.caches().add(cache);
  }

  public RegionCache cache() {
    return cache;
  }

  /**
   * An exact registration, which runs {@code afterwards} once it is released. Enter the owner
   * first.
   */
  public Registration register(RegistrationSpec spec, Runnable afterwards) {
    TrackedRegistration registration =
        new TrackedRegistration(
            domain,
            spec,
            domain.registrar().register(new RegistrationTask(domain, spec, () -> false))) {
          @Override
          protected void release() {
            Teardown.all(super::release, afterwards);
          }
        };
    registration.dependOn(List.of(owner));
    return new RegistrationHandle(registration);
  }

  /** What makes grants over an open lease of this cache. Close it before the lease. */
  public Grants grantsOver(Lease lease) {
    return owner.whileOpen(
        () -> {
          Grants grants = new Grants(lease, cache.pinnedUnder(lease));
          grants.dependOn(List.of(owner));
          return grants;
        });
  }

  public void close() {
    domain.caches().remove(cache);
    cache.close();
  }

  /** The grants of one lease. */
  public final class Grants extends Resource {
    private final Lease lease;
    private final DerivedKeys derivedKeys;
    private final long lead;

    private Grants(Lease lease, PinnedRange pinned) {
      this.lease = lease;
      this.lead = lease.iova() - pinned.address();
      RegistrationSpec spec =
          RegistrationSpec.of(pinned.address(), pinned.length(), lease.access())
              .withMemoryKind(pinned.memoryKind());
      this.derivedKeys = new DerivedKeys(domain, spec, pinned);
    }

    public Grant grant(long offset, long length, Access access) {
      Ranges.checkPart(offset, length, lease.length());
      return whileOpen(
          () -> {
            TrackedGrant grant =
                derivedKeys.grant("grant", lead + offset, length, access, lease.iova() + offset);
            grant.dependOn(List.of(this));
            return grant;
          });
    }

    @Override
    protected void release() {}

    @Override
    public String toString() {
      return lease.toString();
    }
  }
}
