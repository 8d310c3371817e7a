package io.mkey4j.ksm.internal.cache;

/** What a cache may do with an entry that nobody leases. A lookup prefers them in this order. */
enum Retention {
  /** Keep it, but never release it: it is the key of owned memory. */
  LENT,
  /** Keep it until it is evicted or invalidated. */
  KEPT,
  /** The same, or until the kernel reports that its pages have gone. */
  WATCHED,
  /** Nothing: its memory is known to exist only while a lease on all of it is open. */
  LEASED;

  boolean isEvictable() {
    return this == KEPT || this == WATCHED;
  }
}
