package io.mkey4j.gpu;

/** Device memory that the bridge allocated. */
public interface GpuBuffer extends AutoCloseable {
  /**
   * The device pointer.
   *
   * @throws IllegalStateException if this is closed
   */
  long address();

  /** The number of bytes. */
  long length();

  /** Drops its cached keys and handles, and frees it. Close what uses it first. Idempotent. */
  @Override
  void close();
}
