package io.mkey4j.gpu;

import io.mkey4j.gpu.internal.bridge.Bridge;
import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.ksm.ObservableCache;
import io.mkey4j.ksm.Registration;
import io.mkey4j.ksm.internal.spi.DomainAccess;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.RdmaException;
import java.nio.ByteBuffer;
import java.util.List;
import java.util.Optional;

/**
 * Makes keys for GPU memory in one key domain, under that domain's settings. Safe across threads,
 * and every call leaves the thread's GPU context as it found it. A vendor's library is loaded only
 * when it is named, or is already in the process. The CPU never touches GPU memory.
 */
public interface GpuBridge extends AutoCloseable {
  /** A new bridge, which closes with {@code domain} at the latest. */
  static GpuBridge on(KeyDomain domain) {
    return Bridge.open(DomainAccess.of(domain));
  }

  /**
   * A vendor's GPUs.
   *
   * @throws RdmaException with {@code UNAVAILABLE} if its library or any device is missing, or it
   *     is switched off
   */
  List<Gpu> gpus(Vendor vendor);

  /** The allocation that holds a pointer; empty if no loaded vendor knows it as device memory. */
  Optional<GpuAllocation> find(long pointer);

  /**
   * A cached key. Each call checks the allocation's buffer id, so memory that was freed and
   * allocated again never gets the old key. Keep the memory allocated until the lease is closed.
   *
   * @throws RdmaException with {@code BAD_ADDRESS} if the range is not all device memory, or {@code
   *     UNSUPPORTED} if neither dma-buf nor a peer-memory module can register it
   */
  GpuLease acquire(long pointer, long length, Access access);

  /** A key to exactly the range, made anew. It fails as {@link #acquire} does. */
  Registration register(long pointer, long length, Access access);

  /**
   * Lets processes of the same user on this host open a range of one allocation. They get hold of
   * the whole allocation, which must outlive their use of it.
   */
  GpuExport export(long pointer, long length);

  /**
   * Opens an exported range. If its allocation is cached, the exporter is not asked.
   *
   * @throws IllegalArgumentException if the bytes are no {@link GpuExport#token}
   * @throws RdmaException with {@code STALE_TOKEN} if the exporter has gone, closed the export or
   *     freed the memory, or {@code NO_SUCH_DEVICE} if this process does not see the GPU
   */
  GpuImport open(byte[] token);

  /** Copies the remaining bytes of {@code source} to device memory, and moves its position. */
  void copyToGpu(long pointer, ByteBuffer source);

  /** Fills the remaining bytes of {@code target} from device memory, and moves its position. */
  void copyToHost(ByteBuffer target, long pointer);

  /**
   * Drops every cached key and handle that nothing uses. Until they are dropped, they keep freed
   * GPU memory from being reused.
   */
  void flush();

  /** The cache of keys, named {@code gpu}. The {@code cache.max_*} settings bound it. */
  ObservableCache keyCache();

  /** A vendor's cache of exported and opened handles, named like {@code cuda-ipc}. */
  ObservableCache ipcCache(Vendor vendor);

  /** Closes everything that came from this bridge, keys before their memory. Idempotent. */
  @Override
  void close();
}
