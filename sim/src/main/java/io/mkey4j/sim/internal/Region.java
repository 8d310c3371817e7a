package io.mkey4j.sim.internal;

import io.mkey4j.sim.internal.command.Right;
import io.mkey4j.verbs.internal.seam.Mr;

/** A memory region. It is its own handle, so that half a million of them stay small. */
final class Region extends Key implements Mr {
  final long address;

  /** Its pages were faulted in, and have not been seen to go. */
  boolean watched;

  Region(SimPd pd, long address, long length, long iova, int flags) {
    super(pd, flags | Right.LOCAL_READ.bit, iova, length);
    this.address = address;
  }

  @Override
  int depth() {
    return 0;
  }

  @Override
  public int lkey() {
    return value;
  }

  @Override
  public int rkey() {
    return value;
  }

  @Override
  public void release() {
    pd.hca.kernel().release(this);
  }
}
