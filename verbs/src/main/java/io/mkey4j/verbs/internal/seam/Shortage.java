package io.mkey4j.verbs.internal.seam;

/** What a process can run short of. */
public enum Shortage {
  /** A device's keys, or whatever else it refuses a region for. It is measured in pinned bytes. */
  KEYS,
  /** Bytes of locked memory. */
  MEMLOCK,
  /** Bytes of memory that the kernel cannot reclaim. */
  MEMORY,
  /** Mappings, of which {@code vm.max_map_count} allows so many. */
  MAPPINGS,
  /** Ranges that are watched. */
  WATCHES
}
