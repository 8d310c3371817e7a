package io.mkey4j.ksm.internal.pool;

import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.ksm.internal.key.KeyContext;
import io.mkey4j.ksm.internal.key.TrackedRegistration;
import io.mkey4j.ksm.internal.spi.DomainAccess;
import io.mkey4j.verbs.Access;

/** A domain on which another domain's pool can register its arenas. */
public interface ArenaHost {
  static ArenaHost of(KeyDomain domain) {
    return (ArenaHost) DomainAccess.of(domain);
  }

  KeyContext context();

  /** The arena, registered here once. That closes with the arena, or with this domain. */
  TrackedRegistration registerToo(TrackedRegistration arena, Access access);
}
