package io.mkey4j.ksm;

import java.time.Duration;
import java.util.List;
import java.util.Locale;

/** How a range was registered. Immutable. */
public interface Plan {
  /** The ways to register. {@code toString} gives the name in lower case. */
  enum Strategy {
    /** One memory region, made on the caller's thread. */
    DIRECT,
    /** Pages faulted in parallel, then one memory region. */
    PREFAULTED,
    /** Memory regions made in parallel, joined under one key. */
    CHUNKED;

    @Override
    public String toString() {
      return name().toLowerCase(Locale.ROOT);
    }
  }

  /** One memory region of a registration. */
  interface Chunk {
    /** Where its first byte lies in this process. */
    long address();

    /** The number of bytes. */
    long length();

    /** Which worker pinned it; 0 is the thread that asked. */
    int worker();
  }

  /** The strategy that was used in the end. */
  Strategy strategy();

  /** The memory regions in address order: one, unless the strategy is chunked. */
  List<Chunk> chunks();

  /**
   * Why this strategy, with every fallback that was taken, and on a NUMA machine where the pages
   * went.
   */
  String explain();

  /** The wall-clock time of a phase; zero if it did not happen. */
  Duration time(Phase phase);
}
