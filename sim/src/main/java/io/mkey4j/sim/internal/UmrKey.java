package io.mkey4j.sim.internal;

import org.jspecify.annotations.Nullable;

/** A key that was created free. It reaches what its last bind said, until it is invalidated. */
final class UmrKey extends Key {
  @Nullable ListKey bound;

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
      next.entries.forEach(entry -> entry.child().parents++);
    }
  }
}
