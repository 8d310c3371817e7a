package io.mkey4j.ksm.internal.key;

import io.mkey4j.ksm.Grant;
import io.mkey4j.ksm.Lease;
import io.mkey4j.ksm.OwnedMemory;
import io.mkey4j.ksm.internal.lifecycle.Resource;
import io.mkey4j.ksm.internal.pin.PinnedRange;
import io.mkey4j.ksm.internal.spi.RegistrationSpec;
import io.mkey4j.mlx5.internal.command.KeyLayout;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.internal.util.Ranges;
import java.util.List;

/** The keys that are derived from one lease, which close with this. */
public final class LeaseGrants extends Resource {
  private final KeyContext context;
  private final DerivedKeys derivedKeys;
  private final long address;
  private final long length;
  private final long lead;
  private final Runnable afterwards;

  private LeaseGrants(KeyContext context, Lease lease, PinnedRange pinned, Runnable afterwards) {
    this.context = context;
    this.address = lease.iova();
    this.length = lease.length();
    this.lead = address - pinned.address();
    this.afterwards = afterwards;
    this.derivedKeys =
        new DerivedKeys(
            context,
            RegistrationSpec.of(pinned.address(), pinned.length(), lease.access())
                .withMemoryKind(pinned.memoryKind()),
            pinned);
  }

  /**
   * Grants over the registration under a lease.
   *
   * @param owner what would release {@code pinned} even under the lease
   * @param afterwards runs once the keys have gone
   */
  public static LeaseGrants over(
      KeyContext context, Lease lease, PinnedRange pinned, Resource owner, Runnable afterwards) {
    LeaseGrants grants = new LeaseGrants(context, lease, pinned, afterwards);
    return owner.whileOpen(
        () -> {
          grants.dependOn(List.of(owner));
          return grants;
        });
  }

  /** Grants for a lease within owned memory. */
  public static LeaseGrants over(Lease lease, OwnedMemory memory) {
    return ((RegistrationHandle) memory).grantsFor(lease);
  }

  Grant grant(long offset, long length, Access access) {
    Ranges.checkPart(offset, length, this.length);
    return whileOpen(
        () -> {
          TrackedGrant grant =
              derivedKeys.grant("grant", lead + offset, length, access, address + offset);
          grant.closeWith(List.of(this));
          return grant;
        });
  }

  boolean belongsTo(Resource domain) {
    return context.domain().equals(domain);
  }

  /** Adds a piece of a gathered key. The caller has entered this. */
  void addEntries(long offset, long length, Access access, List<KeyLayout.Entry> entries) {
    derivedKeys.addEntries(lead + offset, length, access, entries);
  }

  @Override
  protected void release() {
    afterwards.run();
  }

  @Override
  public String toString() {
    return "the lease on %s bytes at 0x%x".formatted(length, address);
  }
}
