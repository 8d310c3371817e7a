package io.mkey4j.ksm.internal.spi;

import io.mkey4j.ksm.Lease;
import io.mkey4j.ksm.Registration;
import io.mkey4j.ksm.RegistrationCache;
import java.util.function.Predicate;

/** Makes keys, cached or not, for memory that is not the host's. Safe across threads. */
public interface ForeignKeys {
  /** Says how a range is to be registered. It is asked on a miss. */
  interface Resolver {
    MemoryKind memoryKindOf(long address, long length);
  }

  /** A lease of another module, around one of this cache. */
  interface WrappedLease {
    Lease cached();
  }

  /** It keeps every entry, so the owner must {@link #dropStale} before it trusts one. */
  RegistrationCache cache();

  /** Drops the entries in a range that were made over memory that is no longer there. */
  void dropStale(long address, long length, Predicate<CachedRange> stale);

  /**
   * An exact registration, which runs {@code afterwards} once it is released. Enter the owner
   * first.
   */
  Registration register(RegistrationSpec spec, Runnable afterwards);

  /** Releases every cached key. Idempotent. */
  void close();
}
