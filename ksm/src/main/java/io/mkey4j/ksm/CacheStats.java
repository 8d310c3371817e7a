package io.mkey4j.ksm;

/** A cache's counters at one moment. Immutable. */
public interface CacheStats {
  /** Lookups that an entry served, also after waiting for another thread to make it. */
  long hits();

  /** Lookups that had to make an entry, whether or not that worked. */
  long misses();

  /** Entries absorbed into a larger one. */
  long merges();

  /** Entries dropped because their memory may have been replaced. */
  long stale();

  /** Entries dropped because the application said so, or closed their memory. */
  long invalidations();

  /** Entries dropped for a {@link CacheEvent.Cause}. */
  long evictions();

  /** The entries that a lookup can find now. The keys of owned memory are not counted. */
  long regions();

  /** The sum of their sizes; of registrations, in the whole pages that they pin. */
  long bytes();
}
