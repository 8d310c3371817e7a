package io.mkey4j.ksm.internal.key;

import io.mkey4j.ksm.Grant;
import io.mkey4j.ksm.Lease;
import io.mkey4j.verbs.Access;

/** A lease of ours, from which keys can be derived. */
public interface GrantableLease extends Lease {
  /** What its derived keys depend on. It is made on first use, and closes with the lease. */
  LeaseGrants grants();

  @Override
  default Grant grant(long offset, long length, Access access) {
    return grants().grant(offset, length, access);
  }
}
