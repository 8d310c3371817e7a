package io.mkey4j.arrow;

import io.mkey4j.ksm.BufferPool;
import io.mkey4j.ksm.SharedBuffer;
import io.mkey4j.verbs.RdmaException;
import java.util.Map;
import java.util.concurrent.ConcurrentNavigableMap;
import java.util.concurrent.ConcurrentSkipListMap;
import org.apache.arrow.memory.AllocationManager;
import org.apache.arrow.memory.ArrowBuf;
import org.apache.arrow.memory.BufferAllocator;
import org.apache.arrow.memory.OutOfMemoryException;
import org.apache.arrow.memory.ReferenceManager;
import org.jspecify.annotations.Nullable;

/**
 * Serves Arrow's allocations from a pool, and finds them again by address: an {@code ArrowBuf} does
 * not expose the allocation that it is part of.
 */
final class Allocations implements AllocationManager.Factory {
  private final BufferPool pool;
  private final ConcurrentNavigableMap<Long, SharedBuffer> live = new ConcurrentSkipListMap<>();
  private final ArrowBuf empty = new ArrowBuf(ReferenceManager.NO_OP, null, 0, 0);

  Allocations(BufferPool pool) {
    this.pool = pool;
  }

  @Override
  public AllocationManager create(BufferAllocator owner, long size) {
    SharedBuffer shared = take(size);
    try {
      Allocation allocation = new Allocation(owner, shared);
      live.put(allocation.address, shared);
      return allocation;
    } catch (Throwable e) {
      shared.release();
      throw e;
    }
  }

  @Override
  public ArrowBuf empty() {
    return empty;
  }

  /** The allocation that holds the whole range, if there is one. */
  @Nullable SharedBuffer find(long address, long length) {
    Map.Entry<Long, SharedBuffer> below = live.floorEntry(address);
    return below != null
            && length <= below.getValue().buffer().length() - (address - below.getKey())
        ? below.getValue()
        : null;
  }

  private SharedBuffer take(long size) {
    try {
      return SharedBuffer.take(pool, size);
    } catch (RdmaException | IllegalStateException e) {
      throw new OutOfMemoryException(e.getMessage(), e);
    }
  }

  private final class Allocation extends AllocationManager {
    private final SharedBuffer shared;
    private final long address;

    Allocation(BufferAllocator owner, SharedBuffer shared) {
      super(owner);
      this.shared = shared;
      this.address = shared.buffer().address();
    }

    @Override
    public long getSize() {
      return shared.buffer().length();
    }

    @Override
    protected long memoryAddress() {
      return address;
    }

    @Override
    protected void release0() {
      // In this order, because the pool may give the address to another thread at once.
      live.remove(address, shared);
      shared.release();
    }
  }
}
