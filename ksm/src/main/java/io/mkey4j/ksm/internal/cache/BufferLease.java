package io.mkey4j.ksm.internal.cache;

import io.mkey4j.ksm.Lease;
import io.mkey4j.verbs.Access;
import java.lang.ref.Reference;
import java.nio.ByteBuffer;
import org.jspecify.annotations.Nullable;

/** A lease that keeps its buffer reachable until it is closed. */
final class BufferLease implements Lease {
  private final Lease lease;
  private @Nullable ByteBuffer buffer;

  BufferLease(Lease lease, ByteBuffer buffer) {
    this.lease = lease;
    this.buffer = buffer;
  }

  @Override
  public long iova() {
    return lease.iova();
  }

  @Override
  public long length() {
    return lease.length();
  }

  @Override
  public Access access() {
    return lease.access();
  }

  @Override
  public int lkey() {
    return lease.lkey();
  }

  @Override
  public int rkey() {
    return lease.rkey();
  }

  @Override
  public void close() {
    try {
      lease.close();
    } finally {
      Reference.reachabilityFence(buffer);
    }
    buffer = null;
  }

  @Override
  public String toString() {
    return lease.toString();
  }
}
