package io.mkey4j.ksm.internal.pool;

import io.mkey4j.ksm.PooledBuffer;
import io.mkey4j.ksm.internal.key.GrantableLease;
import io.mkey4j.ksm.internal.key.LeaseGrants;
import io.mkey4j.verbs.Access;
import org.jspecify.annotations.Nullable;

/** A lease on part of a pooled buffer. */
public final class RangeLease implements GrantableLease {
  private final PooledBuffer buffer;
  private final long offset;
  private final long length;
  private final Runnable afterClose;
  private @Nullable LeaseGrants grants;
  private volatile boolean closed;

  public RangeLease(PooledBuffer buffer, long offset, long length, Runnable afterClose) {
    this.buffer = buffer;
    this.offset = offset;
    this.length = length;
    this.afterClose = afterClose;
  }

  @Override
  public long iova() {
    return buffer.iova() + offset;
  }

  @Override
  public long length() {
    return length;
  }

  @Override
  public Access access() {
    return buffer.access();
  }

  @Override
  public int lkey() {
    return open().lkey();
  }

  @Override
  public int rkey() {
    return open().rkey();
  }

  @Override
  public synchronized LeaseGrants grants() {
    if (!(open() instanceof BlockBuffer block)) {
      throw new IllegalArgumentException(this + " has no bytes of a mkey4j pool to grant");
    }
    if (grants == null) {
      grants = LeaseGrants.over(this, block.arena());
    }
    return grants;
  }

  // If a grant cannot be revoked this throws, and no one else gets the bytes.
  @Override
  public synchronized void close() {
    if (!closed) {
      if (grants != null) {
        grants.close();
      }
      closed = true;
      afterClose.run();
    }
  }

  @Override
  public String toString() {
    return "Lease[iova=0x%x length=%s access=%s]".formatted(iova(), length, access());
  }

  private PooledBuffer open() {
    if (closed) {
      throw new IllegalStateException("the lease is closed");
    }
    return buffer;
  }
}
