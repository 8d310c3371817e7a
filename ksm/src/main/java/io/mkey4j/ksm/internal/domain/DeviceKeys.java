package io.mkey4j.ksm.internal.domain;

import io.mkey4j.ksm.Grant;
import io.mkey4j.ksm.Lease;
import io.mkey4j.ksm.Registration;
import io.mkey4j.ksm.internal.cache.CacheOptions;
import io.mkey4j.ksm.internal.cache.RegionCache;
import io.mkey4j.ksm.internal.key.Derivations;
import io.mkey4j.ksm.internal.key.OpenGrant;
import io.mkey4j.ksm.internal.key.OpenRegistration;
import io.mkey4j.ksm.internal.key.RegistrationHandle;
import io.mkey4j.ksm.internal.lifecycle.Resource;
import io.mkey4j.ksm.internal.pin.Job;
import io.mkey4j.ksm.internal.pin.Pinned;
import io.mkey4j.ksm.internal.settings.Policy;
import io.mkey4j.ksm.internal.spi.Backing;
import io.mkey4j.ksm.internal.spi.Order;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.internal.util.Ranges;
import io.mkey4j.verbs.internal.util.Teardown;
import java.util.List;

/**
 * The hook by which a module above makes keys, cached or not, for memory that is not the host's.
 */
public final class DeviceKeys {
  /** Says how a range is to be registered. It is asked on a miss. */
  public interface Resolver {
    Backing backingOf(long address, long length);
  }

  private final Domain domain;
  private final Resource owner;
  private final RegionCache cache;

  /** {@code owner} depends on the domain, and calls {@link #close} as it is released. */
  public DeviceKeys(String name, Domain domain, Resource owner, Resolver resolver) {
    this.domain = domain;
    this.owner = owner;
    CacheOptions host = CacheOptions.from(domain.settings());
    // Every entry is kept, because the owner finds out for itself which are stale.
    CacheOptions options =
        new CacheOptions(Policy.MANUAL, host.maxRegions(), host.maxBytes(), host.stripes());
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
  public Registration register(Order order, Runnable afterwards) {
    OpenRegistration registration =
        new OpenRegistration(
            domain, order, domain.registrar().register(new Job(domain, order, () -> false))) {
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
    private final Derivations derivations;
    private final long lead;

    private Grants(Lease lease, Pinned pinned) {
      this.lease = lease;
      this.lead = lease.iova() - pinned.address();
      Order order =
          Order.of(pinned.address(), pinned.length(), lease.access()).withBacking(pinned.backing());
      this.derivations = new Derivations(domain, order, pinned);
    }

    public Grant grant(long offset, long length, Access access) {
      Ranges.checkPart(offset, length, lease.length());
      return whileOpen(
          () -> {
            OpenGrant grant =
                derivations.grant("grant", lead + offset, length, access, lease.iova() + offset);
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
