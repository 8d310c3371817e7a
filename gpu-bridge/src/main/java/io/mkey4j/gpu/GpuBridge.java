package io.mkey4j.gpu;

import io.mkey4j.gpu.internal.bridge.Bridge;
import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.ksm.ObservableCache;
import io.mkey4j.ksm.PendingRegistration;
import io.mkey4j.ksm.Registration;
import io.mkey4j.ksm.RegistrationCache;
import io.mkey4j.ksm.Registrations;
import io.mkey4j.ksm.Request;
import io.mkey4j.ksm.internal.spi.DomainAccess;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.RdmaException;
import java.nio.ByteBuffer;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;

/**
 * Makes keys for GPU memory in one key domain, under that domain's settings. Safe across threads,
 * and every call leaves the thread's GPU context as it found it. A vendor's library is loaded only
 * when it is named, or is already in the process. The CPU never touches GPU memory.
 *
 * <p>It is for calling, not implementing: releases add methods. The simulator is the test double.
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

  /**
   * The allocation that holds a pointer; empty if no loaded vendor knows it as device memory, which
   * managed and shared memory are not.
   */
  Optional<GpuAllocation> find(long pointer);

  /**
   * A cached key. Unless the range is {@link #attach attached}, each call checks the buffer ids, so
   * memory that was freed and allocated again never gets the old key. Keep the memory allocated
   * until the lease is closed. The key stays cached only if its whole allocation fits {@code
   * gpu.idle_percent}, so attach a large pool.
   *
   * @throws RdmaException with {@code BAD_ADDRESS} if the range is not all device memory, or {@code
   *     UNSUPPORTED} if neither dma-buf nor a peer-memory module can register it
   */
  GpuLease acquire(long pointer, long length, Access access);

  /**
   * As {@link #acquire}, without waiting. A repeated hit within an attachment is complete on
   * return. Anything else asks the vendor's library, on a thread of the domain. A lease that comes
   * after a cancel is closed.
   */
  CompletableFuture<GpuLease> acquireAsync(long pointer, long length, Access access);

  /**
   * Promises that the range stays allocated and mapped until the result is closed, and registers it
   * under one key that no cache limit counts. A hit within it calls no vendor's library. Leases
   * that share the key end with the attachment.
   *
   * @throws IllegalArgumentException if it overlaps another attachment
   */
  RegistrationCache.Attachment attach(long pointer, long length, Access access);

  /** A key to exactly the range, made anew. It fails as {@link #acquire} does. */
  Registration register(long pointer, long length, Access access);

  /**
   * The same with a request's options, whose address is a device pointer.
   *
   * @throws IllegalArgumentException if it is on demand, or names a dma-buf, which needs no bridge
   */
  Registration register(Request request);

  /** As {@link KeyDomain#registerAsync}, for GPU memory. */
  PendingRegistration registerAsync(Request request);

  /** As {@link KeyDomain#registerSegments}, for GPU memory. */
  Registrations registerSegments(Request request);

  /**
   * As {@link KeyDomain#registerOnAll}, for GPU memory. Each registration closes with its domain or
   * with this bridge.
   */
  Registrations registerOnAll(List<? extends KeyDomain> domains, Request request);

  /**
   * Lets processes of the same user on this host open a range of one allocation. They get hold of
   * the whole allocation, which must outlive their use of it.
   *
   * @throws RdmaException with {@code UNSUPPORTED} for CUDA's VMM memory, which has no IPC handle
   */
  GpuExport export(long pointer, long length);

  /**
   * Lets such processes make keys to a range, which may be VMM memory across segments. They get no
   * mapping and, on CUDA, hold only its pages. The token goes stale when any segment is remapped.
   */
  GpuExport exportForKeys(long pointer, long length);

  /**
   * Opens an exported range. If its allocation is cached, the exporter is not asked. A token from
   * {@link #exportForKeys} is confirmed each time, and opens as by {@link #openForKeys}.
   *
   * @throws IllegalArgumentException if the bytes are no {@link GpuExport#token}
   * @throws RdmaException with {@code STALE_TOKEN} if the exporter has gone, closed the export or
   *     freed the memory, or {@code NO_SUCH_DEVICE} if this process does not see the GPU
   */
  GpuImport open(byte[] token);

  /** As {@link #open}, with no mapping: it needs no GPU, no context and no vendor's library. */
  GpuImport openForKeys(byte[] token);

  /** Copies the remaining bytes of {@code source} to device memory, and moves its position. */
  void copyToGpu(long pointer, ByteBuffer source);

  /** Fills the remaining bytes of {@code target} from device memory, and moves its position. */
  void copyToHost(ByteBuffer target, long pointer);

  /**
   * Drops every cached key and handle that nothing uses. Without this call, those of freed memory
   * go within a second.
   */
  void flush();

  /**
   * The cache of keys, named {@code gpu}. The {@code cache.max_*} settings and {@code
   * gpu.idle_percent} bound it.
   */
  ObservableCache keyCache();

  /** A vendor's cache of exported and opened handles, named like {@code cuda-ipc}. */
  ObservableCache ipcCache(Vendor vendor);

  /** Closes everything that came from this bridge, keys before their memory. Idempotent. */
  @Override
  void close();
}
