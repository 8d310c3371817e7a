package io.mkey4j.ksm.internal.pool;

import io.mkey4j.ksm.OwnedMemory;
import io.mkey4j.verbs.internal.util.Handles;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;

/**
 * An extent from its cutting until it is joined again, through any number of owners. Only its owner
 * or a cache refers to it, so one that is collected was dropped by its owner.
 */
final class Block {
  private static final VarHandle STATE = Handles.field(MethodHandles.lookup(), "state", long.class);
  private static final long HAS_GRANTS = 1;
  private static final long GENERATION = 2;

  final ArenaPool pool;
  final Extent extent;
  final OwnedMemory arena;
  final long address;

  // A generation, which each close ends, above the flag.
  @SuppressWarnings("unused")
  private volatile long state;

  Block(ArenaPool pool, Extent extent) {
    this.pool = pool;
    this.extent = extent;
    this.arena = extent.arena;
    this.address = extent.address;
  }

  long generation() {
    return state & ~HAS_GRANTS;
  }

  /** Ends the generation, unless it has ended or has grants. */
  boolean tryEnd(long generation) {
    return STATE.compareAndSet(this, generation, generation + GENERATION);
  }

  /** Makes {@link #tryEnd} fail, and says whether the generation is still the present one. */
  boolean markGrants(long generation) {
    return STATE.compareAndSet(this, generation, generation | HAS_GRANTS)
        || state == (generation | HAS_GRANTS);
  }

  boolean endWithGrants(long generation) {
    return STATE.compareAndSet(this, generation | HAS_GRANTS, generation + GENERATION);
  }
}
