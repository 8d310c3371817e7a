package io.mkey4j.arrow;

import io.mkey4j.ksm.BufferPool;
import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.ksm.Lease;
import io.mkey4j.ksm.Piece;
import io.mkey4j.ksm.SharedBuffer;
import java.util.Objects;
import org.apache.arrow.memory.ArrowBuf;
import org.apache.arrow.memory.OutOfMemoryException;
import org.apache.arrow.memory.RootAllocator;

/**
 * Takes its buffers, and those of its child allocators, from a {@link BufferPool}, and gives their
 * keys. Safe across threads.
 *
 * <p>A lease keeps its bytes until it closes, even if Arrow has released the buffer, as a vector
 * does when it grows. Close it once the card has finished.
 *
 * <p>When the pool has no room, is closed or has lost its device, allocating throws {@link
 * OutOfMemoryException}. Its cause is the pool's exception.
 */
public final class RegisteredRootAllocator extends RootAllocator {
  private final BufferPool pool;
  private final Allocations allocations;

  /**
   * The pool stays the caller's. If it closes first, open buffers lose their keys but keep their
   * bytes.
   */
  public RegisteredRootAllocator(BufferPool pool) {
    this(pool, new Allocations(Objects.requireNonNull(pool, "pool")));
  }

  private RegisteredRootAllocator(BufferPool pool, Allocations allocations) {
    super(configBuilder().allocationManagerFactory(allocations).build());
    this.pool = pool;
    this.allocations = allocations;
  }

  /**
   * As {@link #lease(ArrowBuf, long, long)}, for the readable bytes. A record batch's buffers have
   * their writer index set; {@code setLong} and its like do not move it.
   */
  public Lease lease(ArrowBuf buffer) {
    Objects.requireNonNull(buffer, "buffer");
    return lease(buffer, buffer.readerIndex(), buffer.readableBytes());
  }

  /**
   * The key to a range of a buffer of this allocator or a child, which may be a slice or have been
   * transferred. It has the pool's rights; {@link Lease#grant} gives fewer. A length of 0 gives an
   * empty lease.
   *
   * @throws IllegalArgumentException if the bytes are not this allocator's
   * @throws IndexOutOfBoundsException if the range is not within the capacity
   * @throws IllegalStateException if the buffer was released
   */
  public Lease lease(ArrowBuf buffer, long index, long length) {
    checkRange(buffer, index, length);
    if (length == 0) {
      return pool.take(0);
    }
    long address = buffer.memoryAddress() + index;
    SharedBuffer shared = find(buffer, address, length);
    return shared.lease(address - shared.buffer().address(), length);
  }

  /**
   * The readable bytes, which may be none, for {@link KeyDomain#gather}. A piece keeps nothing: the
   * gathered key closes when the bytes go back to the pool.
   *
   * @throws IllegalArgumentException if the bytes are not this allocator's
   * @throws IllegalStateException if the buffer was released
   */
  public Piece piece(ArrowBuf buffer) {
    Objects.requireNonNull(buffer, "buffer");
    long length = buffer.readableBytes();
    checkRange(buffer, buffer.readerIndex(), length);
    if (length == 0) {
      return Piece.of(pool.take(0));
    }
    long address = buffer.memoryAddress() + buffer.readerIndex();
    SharedBuffer shared = find(buffer, address, length);
    return Piece.of(shared.buffer(), address - shared.buffer().address(), length);
  }

  private static void checkRange(ArrowBuf buffer, long index, long length) {
    Objects.requireNonNull(buffer, "buffer");
    // By now its address may be another buffer's.
    if (buffer.refCnt() <= 0) {
      throw new IllegalStateException("cannot give the key of " + buffer + ": it was released");
    }
    Objects.checkFromIndexSize(index, length, buffer.capacity());
  }

  private SharedBuffer find(ArrowBuf buffer, long address, long length) {
    SharedBuffer shared = allocations.find(address, length);
    if (shared == null) {
      throw new IllegalArgumentException(
          buffer
              + " is not from this allocator or its children: copy it into one of their buffers");
    }
    return shared;
  }
}
