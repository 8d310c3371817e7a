package io.mkey4j.ksm;

/** A pool's counters. Immutable, and exact if no thread was using the pool meanwhile. */
public interface PoolStats {
  /** What {@link BufferPool.Builder#name} gave it. Several pools may have one name. */
  String name();

  /** Its arenas, each of which is one registration. */
  long arenas();

  /** Their sizes, added up. */
  long pinnedBytes();

  /**
   * The longest run of free bytes in an arena. Closed buffers that are cached for reuse are not in
   * it.
   */
  long largestFreeBlock();

  /** The buffers that are open now, without empty ones. */
  long liveBuffers();

  /** Their lengths, added up. */
  long liveBytes();

  /** The buffers that it has handed out so far, without empty ones. */
  long takes();

  /** The buffers that were found dropped without being closed. They still count as live. */
  long leaks();
}
