package io.mkey4j.ksm.internal.key;

import io.mkey4j.ksm.Grant;
import io.mkey4j.ksm.Lease;
import io.mkey4j.ksm.internal.lifecycle.Resource;
import io.mkey4j.ksm.internal.pin.PinnedRange;
import io.mkey4j.ksm.internal.spi.ForeignKeys;
import io.mkey4j.ksm.internal.spi.RegistrationSpec;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.internal.util.Ranges;
import java.util.List;

/** The grants of one lease, which close with this. */
public final class LeaseGrants extends Resource implements ForeignKeys.Grants {
  private final Lease lease;
  private final DerivedKeys derivedKeys;
  private final long lead;

  /** {@code pinned} is the registration under the lease. */
  public LeaseGrants(KeyContext context, Lease lease, PinnedRange pinned) {
    this.lease = lease;
    this.lead = lease.iova() - pinned.address();
    RegistrationSpec spec =
        RegistrationSpec.of(pinned.address(), pinned.length(), lease.access())
            .withMemoryKind(pinned.memoryKind());
    this.derivedKeys = new DerivedKeys(context, spec, pinned);
  }

  @Override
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
