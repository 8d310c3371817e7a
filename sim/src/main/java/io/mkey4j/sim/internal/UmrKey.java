package io.mkey4j.sim.internal;

import io.mkey4j.sim.internal.command.Right;
import org.jspecify.annotations.Nullable;

/** A key that was created free. It reaches what its last bind said, until it is invalidated. */
final class UmrKey extends Key {
  @Nullable ListKey bound;

  /** The atomic bit of the last bind, which stays unless a request changes it. */
  int atomicRight;

  UmrKey(SimPd pd) {
    super(pd, 0, 0, 0);
  }

  @Override
  int depth() {
    return bound == null ? 1 : bound.depth();
  }

  /** Needs the table's monitor. */
  void rebind(@Nullable ListKey next) {
    if (bound != null) {
      bound.entries.forEach(entry -> entry.child().parents--);
    }
    bound = next;
    if (next != null) {
      atomicRight = next.access & Right.REMOTE_ATOMIC.bit;
      next.entries.forEach(entry -> entry.child().parents++);
    }
  }
}
