package io.mkey4j.ksm.internal.pool;

import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.ksm.Lease;
import io.mkey4j.ksm.PooledBuffer;
import io.mkey4j.ksm.internal.key.KeyContext;
import io.mkey4j.ksm.internal.lease.BackedLease;
import io.mkey4j.ksm.internal.lease.Backing;
import io.mkey4j.ksm.internal.lease.EmptyBacking;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.internal.util.Ranges;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.function.Supplier;

/** The one implementation of {@link PooledBuffer}: a lease on a block, or on no bytes. */
public final class BufferLease extends BackedLease implements PooledBuffer {
  BufferLease(Backing backing, long address, long length, Access access) {
    super(backing, Backing.NO_TICKET, address, length, access, null);
  }

  @Override
  public long address() {
    open();
    return iova();
  }

  @Override
  public Lease on(KeyDomain domain) {
    return over(backingOn(domain), false);
  }

  /** As {@link #on}, but the result holds a reference on this lease, as a part does. */
  public Lease retainedOn(KeyDomain domain) {
    return over(backingOn(domain), true);
  }

  private Supplier<Backing> backingOn(KeyDomain domain) {
    ArenaHost host = ArenaHost.of(domain);
    Backing own = open();
    KeyContext there = host.context();
    there.domain().checkOpen();
    there.hca().pd().loss().check();
    return () ->
        own instanceof Block block
            ? block.on(host)
            : new EmptyBacking(there, there.domain(), own.grantable(access()));
  }

  @Override
  public ByteBuffer view(long offset, int length) {
    Backing backing = open();
    Ranges.checkPartOrNone(offset, length, length());
    return (backing instanceof Block block && length > 0
            ? block.view(offset, length)
            : ByteBuffer.allocateDirect(0))
        .order(ByteOrder.nativeOrder());
  }

  @Override
  public ByteBuffer readableBytes() {
    return sharedView();
  }

  /** As {@link SharedBuffer#sharedView}. */
  public ByteBuffer sharedView() {
    return open() instanceof Block block
        ? block.sharedView(length())
        : ByteBuffer.allocateDirect(0);
  }

  @Override
  public String toString() {
    return "PooledBuffer[address=0x%x length=%s access=%s]".formatted(iova(), length(), access());
  }
}
