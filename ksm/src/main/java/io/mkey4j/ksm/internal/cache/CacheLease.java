package io.mkey4j.ksm.internal.cache;

import io.mkey4j.ksm.Lease;
import io.mkey4j.ksm.internal.key.TrackedKey;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.internal.util.Handles;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;
import java.lang.ref.Reference;
import java.nio.ByteBuffer;
import org.jspecify.annotations.Nullable;

/** The one implementation of a cache's {@link Lease}. */
final class CacheLease implements Lease {
  private static final VarHandle REF = Handles.field(MethodHandles.lookup(), "ref", EntryRef.class);

  private final long address;
  private final long length;
  private final Access access;
  private @Nullable ByteBuffer buffer;

  // Null once closed.
  @SuppressWarnings("unused")
  private @Nullable EntryRef ref;

  CacheLease(EntryRef ref, long address, long length, Access access, @Nullable ByteBuffer buffer) {
    this.ref = ref;
    this.address = address;
    this.length = length;
    this.access = access;
    this.buffer = buffer;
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
    return open().lkey;
  }

  @Override
  public int rkey() {
    int rkey = open().rkey;
    TrackedKey.checkRemote(access);
    return rkey;
  }

  @Override
  public void close() {
    EntryRef closing = (EntryRef) REF.getAndSet(this, (EntryRef) null);
    if (closing != null) {
      try {
        closing.close();
      } finally {
        Reference.reachabilityFence(buffer);
        buffer = null;
      }
    }
  }

  @Override
  public String toString() {
    return "Lease[iova=0x%x length=%s access=%s]".formatted(address, length, access);
  }

  EntryRef open() {
    EntryRef open = (EntryRef) REF.getAcquire(this);
    if (open == null || !open.isAlive()) {
      throw new IllegalStateException("the lease, its memory or its domain is closed");
    }
    return open;
  }
}
