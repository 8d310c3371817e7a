package io.mkey4j.netty;

import io.mkey4j.ksm.BufferPool;
import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.ksm.Lease;
import io.mkey4j.ksm.Piece;
import io.mkey4j.ksm.SharedBuffer;
import io.mkey4j.netty.RangeFinder.Range;
import io.mkey4j.verbs.RdmaException;
import io.netty.buffer.AbstractByteBufAllocator;
import io.netty.buffer.ByteBuf;
import io.netty.buffer.ByteBufAllocator;
import io.netty.buffer.ByteBufAllocatorMetric;
import io.netty.buffer.ByteBufAllocatorMetricProvider;
import io.netty.buffer.CompositeByteBuf;
import io.netty.buffer.UnpooledHeapByteBuf;
import io.netty.util.IllegalReferenceCountException;
import io.netty.util.concurrent.FastThreadLocalThread;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import org.jspecify.annotations.Nullable;

/**
 * Takes direct buffers from a {@link BufferPool}, and gives their keys. Only the methods with
 * "heap" in their names give other buffers, which have no keys. Safe across threads.
 *
 * <p>A change of capacity may move a buffer. A lease keeps the bytes that it was given until it
 * closes, even if the buffer has moved or been released, so close it once the card has finished.
 *
 * <p>When the pool has no room, is closed or has lost its device, allocating and growing throw
 * {@link OutOfMemoryError}, as with Netty's own allocators. Its cause is the pool's exception.
 */
@SuppressWarnings("exports") // Users compile without JSpecify.
public final class RegisteredByteBufAllocator extends AbstractByteBufAllocator
    implements ByteBufAllocatorMetricProvider {
  private final BufferPool pool;
  private final boolean fallsBack;

  /** The pool stays the caller's: close it after the last buffer and lease. */
  public RegisteredByteBufAllocator(BufferPool pool) {
    this(pool, false);
  }

  private RegisteredByteBufAllocator(BufferPool pool, boolean fallsBack) {
    super(true);
    this.pool = Objects.requireNonNull(pool, "pool");
    this.fallsBack = fallsBack;
  }

  /**
   * One that gives Netty's own memory, which has no key, where the pool refuses, and on Netty's
   * threads also where the pool would have to wait. A buffer that grows may move between the two.
   */
  public static RegisteredByteBufAllocator withFallback(BufferPool pool) {
    return new RegisteredByteBufAllocator(pool, true);
  }

  /** The pool that it was given. */
  public BufferPool pool() {
    return pool;
  }

  /**
   * As {@link #directBuffer(int, int)}, without waiting. It gives null where {@link
   * BufferPool#tryTake} does, and for any refusal. A buffer that outgrows its capacity does so as
   * any other of this allocator.
   */
  public @Nullable ByteBuf tryDirectBuffer(int initialCapacity, int maxCapacity) {
    if (initialCapacity < 0 || initialCapacity > maxCapacity) {
      throw new IllegalArgumentException(
          "initialCapacity must be from 0 to %s, not %s".formatted(maxCapacity, initialCapacity));
    }
    SharedBuffer ready;
    try {
      ready = SharedBuffer.tryTake(pool, initialCapacity);
    } catch (RdmaException | IllegalStateException refused) {
      return null;
    }
    return ready == null
        ? null
        : toLeakAwareBuffer(new RegisteredByteBuf(this, ready, maxCapacity));
  }

  /** As {@link #lease(ByteBuf, int, int)}, for the readable bytes. */
  public Lease lease(ByteBuf buffer) {
    Objects.requireNonNull(buffer, "buffer");
    return lease(buffer, buffer.readerIndex(), buffer.readableBytes());
  }

  /**
   * The key to a range of one of this pool's buffers, or of any view of one. It has the pool's
   * rights, even for a read-only view; {@link Lease#grant} gives fewer. A length of 0 gives an
   * empty lease.
   *
   * @throws IllegalArgumentException if a byte is not in this pool, or the range spans components
   *     of a composite
   * @throws IndexOutOfBoundsException if the range is not within the capacity
   * @throws IllegalReferenceCountException if the buffer was released
   */
  public Lease lease(ByteBuf buffer, int index, int length) {
    List<Range> ranges = RangeFinder.find(pool, buffer, index, length);
    if (ranges.size() > 1) {
      throw new IllegalArgumentException(
          "%s bytes at index %s of %s lie in %s components: use leases(), or gather pieces()"
              .formatted(length, index, buffer, ranges.size()));
    }
    return ranges.isEmpty() ? pool.take(0) : lease(ranges.get(0));
  }

  /** As {@link #leases(ByteBuf, int, int)}, for the readable bytes. */
  public List<Lease> leases(ByteBuf buffer) {
    Objects.requireNonNull(buffer, "buffer");
    return leases(buffer, buffer.readerIndex(), buffer.readableBytes());
  }

  /**
   * As {@link #lease(ByteBuf, int, int)}, but with a lease for each component that has bytes in the
   * range, in order. Close each. A length of 0 gives none, and a failure leaves none open.
   */
  public List<Lease> leases(ByteBuf buffer, int index, int length) {
    List<Lease> leases = new ArrayList<>();
    try {
      for (Range range : RangeFinder.find(pool, buffer, index, length)) {
        leases.add(lease(range));
      }
    } catch (RuntimeException e) {
      leases.forEach(Lease::close);
      throw e;
    }
    return List.copyOf(leases);
  }

  /**
   * The readable bytes, for {@link KeyDomain#gather} to put under one key. Pieces keep nothing: the
   * gathered key closes when a component's bytes go back to the pool. An empty buffer gives one
   * empty piece.
   *
   * @throws IllegalArgumentException if a byte is not in this pool
   * @throws IllegalReferenceCountException if the buffer was released
   */
  public List<Piece> pieces(ByteBuf buffer) {
    Objects.requireNonNull(buffer, "buffer");
    List<Range> ranges =
        RangeFinder.find(pool, buffer, buffer.readerIndex(), buffer.readableBytes());
    return ranges.isEmpty()
        ? List.of(Piece.of(pool.take(0)))
        : ranges.stream()
            .map(range -> Piece.of(range.shared().buffer(), range.start(), range.length()))
            .toList();
  }

  // Without Unsafe, the superclass would give heap buffers from these five.
  @Override
  public ByteBuf buffer() {
    return directBuffer();
  }

  @Override
  public ByteBuf buffer(int initialCapacity) {
    return directBuffer(initialCapacity);
  }

  @Override
  public ByteBuf buffer(int initialCapacity, int maxCapacity) {
    return directBuffer(initialCapacity, maxCapacity);
  }

  @Override
  public CompositeByteBuf compositeBuffer() {
    return compositeDirectBuffer();
  }

  @Override
  public CompositeByteBuf compositeBuffer(int maxNumComponents) {
    return compositeDirectBuffer(maxNumComponents);
  }

  @Override
  public boolean isDirectBufferPooled() {
    return true;
  }

  /**
   * Its direct memory is what the pool has pinned. Heap buffers are not counted, and read as -1.
   */
  @Override
  public ByteBufAllocatorMetric metric() {
    return new ByteBufAllocatorMetric() {
      @Override
      public long usedHeapMemory() {
        return -1;
      }

      @Override
      public long usedDirectMemory() {
        return pool.stats().pinnedBytes();
      }
    };
  }

  @Override
  public String toString() {
    return "RegisteredByteBufAllocator[" + pool + "]";
  }

  @Override
  protected ByteBuf newDirectBuffer(int initialCapacity, int maxCapacity) {
    SharedBuffer taken = take(initialCapacity);
    return taken == null
        ? ByteBufAllocator.DEFAULT.directBuffer(initialCapacity, maxCapacity)
        : toLeakAwareBuffer(new RegisteredByteBuf(this, taken, maxCapacity));
  }

  @Override
  protected ByteBuf newHeapBuffer(int initialCapacity, int maxCapacity) {
    return new UnpooledHeapByteBuf(this, initialCapacity, maxCapacity);
  }

  /** Null if Netty's own memory is to be used. */
  @Nullable SharedBuffer take(int length) {
    try {
      return fallsBack && Thread.currentThread() instanceof FastThreadLocalThread
          ? SharedBuffer.tryTake(pool, length)
          : SharedBuffer.take(pool, length);
    } catch (RdmaException | IllegalStateException e) {
      if (fallsBack) {
        return null;
      }
      // On this error a channel that cannot allocate for a read closes, and does not retry at once.
      OutOfMemoryError full = new OutOfMemoryError(e.getMessage());
      full.initCause(e);
      throw full;
    }
  }

  private static Lease lease(Range range) {
    return range.shared().lease(range.start(), range.length());
  }
}
