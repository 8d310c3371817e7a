package io.mkey4j.ksm.internal.pool;

import io.mkey4j.ksm.OwnedMemory;
import io.mkey4j.ksm.PooledBuffer;
import io.mkey4j.ksm.internal.key.GrantableLease;
import io.mkey4j.ksm.internal.key.LeaseGrants;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.internal.util.Ranges;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import org.jspecify.annotations.Nullable;

/** The one implementation of a {@link PooledBuffer} that has bytes: one generation of a block. */
final class BlockBuffer implements PooledBuffer, GrantableLease {
  private final long generation;
  private final long address;
  private final long length;
  private final Access access;

  // Dropped on closing, so that this does not hide a later owner's leak.
  private @Nullable Block block;
  private @Nullable LeaseGrants grants;

  BlockBuffer(Block block, long length, Access access) {
    this.block = block;
    this.generation = block.generation();
    this.address = block.address;
    this.length = length;
    this.access = access;
  }

  @Override
  public long address() {
    return open().address;
  }

  @Override
  public long iova() {
    return address;
  }

  @Override
  public long length() {
    return length;
  }

  @Override
  public Access access() {
    return access;
  }

  @Override
  public int lkey() {
    return open().arena.lkey();
  }

  @Override
  public int rkey() {
    return open().arena.rkey();
  }

  @Override
  public ByteBuffer view(long offset, int length) {
    OwnedMemory arena = open().arena;
    Ranges.checkPartOrNone(offset, length, this.length);
    return length == 0
        ? arena.view(address - arena.address(), 1).slice(0, 0).order(ByteOrder.nativeOrder())
        : arena.view(address - arena.address() + offset, length);
  }

  @Override
  public synchronized LeaseGrants grants() {
    Block open = open();
    if (!open.markGrants(generation)) {
      throw closed();
    }
    if (grants == null) {
      grants = LeaseGrants.over(this, open.arena);
    }
    return grants;
  }

  @Override
  public void close() {
    Block closing = block;
    if (closing != null && (closing.tryEnd(generation) || endWithGrants(closing))) {
      block = null;
      closing.pool.giveBack(closing, length);
    }
  }

  @Override
  public String toString() {
    return "PooledBuffer[address=0x%x length=%s access=%s]".formatted(address, length, access);
  }

  OwnedMemory arena() {
    return open().arena;
  }

  // If a grant cannot be revoked this throws, and no one else gets the bytes.
  private boolean endWithGrants(Block closing) {
    LeaseGrants revoking;
    synchronized (this) {
      revoking = grants;
      if (revoking == null) {
        return closing.endWithGrants(generation);
      }
    }
    revoking.close();
    return closing.endWithGrants(generation);
  }

  private Block open() {
    Block open = block;
    if (open == null || open.generation() != generation || !open.pool.isOpen()) {
      throw closed();
    }
    return open;
  }

  private static IllegalStateException closed() {
    return new IllegalStateException("the buffer, its pool or its domain is closed");
  }
}
