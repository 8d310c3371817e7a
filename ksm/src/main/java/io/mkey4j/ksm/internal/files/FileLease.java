package io.mkey4j.ksm.internal.files;

import io.mkey4j.ksm.OwnedMemory;
import io.mkey4j.ksm.internal.key.GrantableLease;
import io.mkey4j.ksm.internal.key.LeaseGrants;
import io.mkey4j.ksm.internal.lifecycle.Reaper;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.internal.util.Teardown;
import java.util.concurrent.atomic.AtomicBoolean;
import org.jspecify.annotations.Nullable;

/** A block of a mapped file. It has no view, since touching a truncated file would kill the JVM. */
final class FileLease implements GrantableLease {
  private final OwnedMemory memory;
  private final long address;
  private final long length;
  private final Runnable giveBack;
  private final Reaper.Watch leakWatch;
  private final AtomicBoolean closed = new AtomicBoolean();
  private @Nullable LeaseGrants grants;

  FileLease(OwnedMemory memory, long offset, long length, Runnable giveBack, Runnable whenDropped) {
    this.memory = memory;
    this.address = memory.address() + offset;
    this.length = length;
    this.giveBack = giveBack;
    this.leakWatch = Reaper.watch(this, whenDropped);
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
    return memory.access();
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
    OwnedMemory open = open();
    if (grants == null) {
      grants = LeaseGrants.over(this, open);
    }
    return grants;
  }

  @Override
  public void close() {
    boolean first = closed.compareAndSet(false, true);
    LeaseGrants revoking;
    synchronized (this) {
      leakWatch.cancel();
      revoking = grants;
    }
    Teardown.all(revoking == null ? () -> {} : revoking::close, first ? giveBack : () -> {});
  }

  @Override
  public String toString() {
    return "Lease[iova=0x%x length=%s access=%s]".formatted(address, length, access());
  }

  private OwnedMemory open() {
    if (closed.get()) {
      throw new IllegalStateException(this + " is closed");
    }
    return memory;
  }
}
