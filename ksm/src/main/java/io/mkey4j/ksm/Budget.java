package io.mkey4j.ksm;

/** The limits that all domains of the process share, at one moment. Immutable. */
public interface Budget {
  /** One limit. Where there is none, its size and room are {@code Long.MAX_VALUE}. */
  interface Limit {
    /** What sets it, such as the path of a cgroup's {@code memory.max}. */
    String name();

    /** The whole of it. */
    long size();

    /** How much of it mkey4j holds; for locked memory, the whole process. */
    long held();

    /** How much more mkey4j may take before idle entries must give way. */
    long room();
  }

  /**
   * The tightest limit on memory, in bytes, which may be {@code ksm.max_bytes}. Its room is what is
   * left after the heap's.
   */
  Limit memory();

  /** The limit on locked memory, in bytes. */
  Limit memlock();

  /** The limit on the number of mappings. */
  Limit mappings();
}
