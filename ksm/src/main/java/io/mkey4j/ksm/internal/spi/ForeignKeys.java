package io.mkey4j.ksm.internal.spi;

import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.ksm.Lease;
import io.mkey4j.ksm.PendingRegistration;
import io.mkey4j.ksm.Registration;
import io.mkey4j.ksm.RegistrationCache;
import io.mkey4j.ksm.Registrations;
import io.mkey4j.ksm.Request;
import io.mkey4j.ksm.internal.lifecycle.Node;
import io.mkey4j.verbs.Access;
import java.util.List;
import java.util.function.Predicate;
import org.jspecify.annotations.Nullable;

/** Makes keys, cached or not, for memory that is not the host's. Safe across threads. */
public interface ForeignKeys {
  /** Knows the memory. */
  interface Resolver {
    /** Says how a range is to be registered. It is asked on a miss, and for each request. */
    MemoryKind memoryKindOf(long address, long length);

    /** A lease for a send queue's slot; null if the range is not such memory. */
    default @Nullable Lease acquireIfOurs(long address, long length, Access access) {
      return null;
    }
  }

  /** It keeps every entry, so the owner must {@link #dropStale} before it trusts one. */
  RegistrationCache cache();

  /** Shows it to the domain's slots and statistics, once the resolver is ready for that. */
  void start();

  /** Drops the entries in a range that were made over memory that is no longer there. */
  void dropStale(long address, long length, Predicate<CachedRange> stale);

  /** An exact registration. These four work as {@link KeyDomain}'s, and close with the owner. */
  Registration register(Request request);

  PendingRegistration registerAsync(Request request);

  Registrations registerSegments(Request request);

  Registrations registerOnAll(List<? extends KeyDomain> domains, Request request);

  /** Registers a range, and lends its key to the cache until the result is closed. */
  Node lend(Request request);

  /** The quickest hit, and only on a key from {@link #lend}; null if there is more to be done. */
  @Nullable Lease tryBorrowed(long address, long length, Access access);

  /**
   * Makes every key within a range close with {@code owner}, and its registrations hold references
   * on that. If this throws, close the owner.
   */
  void own(long address, long length, Node owner);
}
