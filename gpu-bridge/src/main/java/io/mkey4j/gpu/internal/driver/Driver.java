package io.mkey4j.gpu.internal.driver;

import io.mkey4j.verbs.RdmaException;
import java.util.List;
import java.util.UUID;
import org.jspecify.annotations.Nullable;

/**
 * One vendor's library, initialised. Every call works from any thread, and leaves that thread's
 * current context or device as it found it. A refusal is an {@link RdmaException} with {@code
 * GPU_DRIVER} that names the call, its arguments and the vendor's error.
 */
public interface Driver extends AutoCloseable {
  /** The size of every vendor's IPC handle. */
  int HANDLE_SIZE = 64;

  /**
   * A GPU.
   *
   * @param pciAddress as sysfs spells it, {@code 0000:3b:00.0}; empty if unknown
   */
  record Device(int ordinal, UUID uuid, String pciAddress, long memoryBytes) {}

  /**
   * A device allocation, or one mapped segment of a virtual reservation. Two are equal only if they
   * are the same memory.
   */
  record Allocation(int device, long base, long size, long bufferId, Kind kind) {
    public long end() {
      return base + size;
    }
  }

  /** How memory was allocated, as far as that decides what can be done with it. */
  enum Kind {
    PLAIN,
    /** CUDA memory with no context: VMM, or from a stream-ordered pool. It has no IPC handle. */
    VIRTUAL,
    /** Managed or shared memory. */
    MIGRATING,
    /** Level Zero memory that was allocated elsewhere. No call tells whether it is compressed. */
    MAYBE_COMPRESSED
  }

  /**
   * A dma-buf. The caller owns the descriptor, and closes it with {@code close(2)}.
   *
   * @param offset where in it the address that was asked for lies
   */
  record Dmabuf(int fd, long offset) {}

  /** At least one, by ordinal. */
  List<Device> devices();

  /** The allocation that holds a pointer; null if it is not this vendor's. */
  @Nullable Allocation find(long pointer);

  /**
   * Makes the GPU's own copies synchronous for an allocation that a card is about to use. It says
   * false if only {@link #prepareDevice} could, and has not.
   *
   * @throws RdmaException with {@code UNSUPPORTED} if the application opened the memory by IPC
   */
  boolean prepareForRdma(Allocation allocation);

  /**
   * The same for all of a device's context, where the vendor needs that. It may wait for other
   * threads.
   */
  default void prepareDevice(int device) {}

  /**
   * Makes a card's completed writes visible to running kernels, or says false if there is no call
   * for it.
   */
  default boolean flushRemoteWrites(int device) {
    return false;
  }

  /**
   * Exports a range that starts in {@code first} and may go on into adjacent segments. It is never
   * called on an imported mapping.
   *
   * @throws RdmaException with {@code UNSUPPORTED} or {@code GPU_DRIVER}, saying what is missing
   */
  Dmabuf exportDmabuf(Allocation first, long address, long length);

  /** The files under sysfs's root, any of which shows that the peer-memory module is loaded. */
  List<String> peerMemorySigns();

  /** Device memory that can be exported. */
  long allocate(int device, long size);

  void free(int device, long pointer);

  /** Copies from host memory, and returns when that is done. */
  void copyToDevice(int device, long pointer, long hostAddress, long length);

  /** Copies to host memory, and returns when that is done. */
  void copyToHost(int device, long hostAddress, long pointer, long length);

  /**
   * Bytes by which another process opens the whole allocation. They never hold a descriptor's
   * number: where the vendor's handle would, they are zeros and {@link #openHandle} uses the
   * dma-buf.
   */
  byte[] exportHandle(Allocation allocation);

  /**
   * Maps another process's allocation of {@code size} bytes, and returns its base here.
   *
   * @param dmabuf the exporter's dma-buf of it, which stays the caller's; null if it has none
   */
  long openHandle(int device, byte[] handle, long size, @Nullable Dmabuf dmabuf);

  /** Undoes one {@link #openHandle}. */
  void closeHandle(int device, long base);

  /** Releases the contexts and streams that this made. Call it once. */
  @Override
  void close();
}
