package io.mkey4j.ksm;

import java.util.Optional;

/** Something that happened in a cache. Immutable. */
public interface CacheEvent {
  /** What happened. Later releases may add values. */
  enum Kind {
    /** An entry served a lookup. */
    HIT,
    /** None did. */
    MISS,
    /** An entry was added. */
    INSERT,
    /** An entry was absorbed into the one that is inserted next. */
    MERGE,
    /** An entry was dropped because its memory may have been replaced. */
    STALE,
    /** An entry was dropped because the application said so, or closed its memory. */
    INVALIDATE,
    /** An entry was dropped for a {@link Cause}. */
    EVICT
  }

  /** Why an entry was evicted. Later releases may add values. */
  enum Cause {
    /** The cache held more entries than it may. */
    MAX_REGIONS,
    /** The cache held more bytes than it may. */
    MAX_BYTES,
    /** The device or the memlock limit refused another registration. */
    PRESSURE,
    /** The application flushed the cache. */
    FLUSH
  }

  /** What happened. */
  Kind kind();

  /** The cache's name: {@code host} for {@link KeyDomain#cache}. */
  String cache();

  /** The name of the thread on which it happened. */
  String thread();

  /** What the cache looks up by: the address asked for in a hit or miss, otherwise the entry's. */
  long key();

  /** The bytes asked for in a hit or miss, otherwise the entry's. */
  long size();

  /** Present for an eviction. */
  Optional<Cause> cause();
}
