package io.mkey4j.gpu;

/**
 * A range that other processes may open while this is open. Its cache entry is not evicted, and
 * keeps the allocation alive even if that is freed.
 */
public interface GpuExport extends AutoCloseable {
  /**
   * What {@link GpuBridge#open} takes. It holds a secret.
   *
   * @throws IllegalStateException if this is closed
   */
  byte[] token();

  /** Withdraws the token. Importers keep what they have opened. Idempotent. */
  @Override
  void close();
}
