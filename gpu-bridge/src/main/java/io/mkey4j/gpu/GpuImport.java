package io.mkey4j.gpu;

import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.RdmaException;

/**
 * An exported range, opened here. After {@link #close}, its use throws {@link
 * IllegalStateException}.
 */
public interface GpuImport extends AutoCloseable {
  /**
   * The device pointer in this process: in the exporter's own, the original one. If it was opened
   * for keys alone, this names the range to the bridge and the card, and no GPU can use it.
   */
  long address();

  /** The number of bytes. */
  long length();

  /**
   * A cached key to all of the range. The mapping stays open under it, also after {@link #close}.
   */
  GpuLease acquire(Access access);

  /**
   * Asks the exporter whether the token still holds.
   *
   * @throws RdmaException with {@code STALE_TOKEN} if it does not
   */
  void validate();

  /** Gives the mapping back to the cache. Idempotent. */
  @Override
  void close();
}
