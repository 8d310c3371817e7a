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

  /** Ends its leases, registrations and attachments, and frees it. Idempotent. */
  @Override
  void close();
}
