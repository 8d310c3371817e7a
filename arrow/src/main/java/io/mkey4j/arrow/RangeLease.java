package io.mkey4j.arrow;

import io.mkey4j.ksm.Grant;
import io.mkey4j.ksm.Lease;
import io.mkey4j.ksm.PooledBuffer;
import io.mkey4j.verbs.Access;
import java.util.ArrayList;
import java.util.List;

/** A lease on part of a shared buffer, which it keeps from going back to the pool. */
final class RangeLease implements Lease {
  private final SharedBuffer shared;
  private final long start;
  private final long length;
  private final List<Grant> grants = new ArrayList<>();
  private volatile boolean closed;

  RangeLease(SharedBuffer shared, long start, long length) {
    shared.retain();
    this.shared = shared;
    this.start = start;
    this.length = length;
  }

  @Override
  public long iova() {
    return shared.pooled.iova() + start;
  }

  @Override
  public long length() {
    return length;
  }

  @Override
  public Access access() {
    return shared.pooled.access();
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
  public synchronized Grant grant(long offset, long length, Access access) {
    PooledBuffer pooled = open();
    if (offset < 0 || length <= 0 || length > this.length - offset) {
      throw new IllegalArgumentException(
          "%s bytes at offset %s are none, or not all within the lease's %s"
              .formatted(length, offset, this.length));
    }
    Grant grant = pooled.grant(start + offset, length, access);
    grants.add(grant);
    return grant;
  }

  // If a grant cannot be revoked this throws, and no one else gets the bytes.
  @Override
  public synchronized void close() {
    if (!closed) {
      grants.forEach(Grant::close);
      closed = true;
      shared.release();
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
    return shared.pooled;
  }
}
