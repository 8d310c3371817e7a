package io.mkey4j.ksm.internal.cache;

import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;
import org.jspecify.annotations.Nullable;

/**
 * Where one lease says which entry it uses.
 *
 * <p>The state is, from the top: a generation, the handed flag, and the entry's id or 0. A lease's
 * ticket is the state as it claimed it, so the generation makes a second close harmless.
 */
class Slot {
  static final long ID = (1L << 31) - 1;
  static final long HANDED = 1L << 31;

  private static final long GENERATION = 1L << 32;
  private static final VarHandle STATE = stateHandle();

  final RegionCache cache;

  // Only whoever has claimed the slot writes these two.
  long keys;
  long hits;

  /** An entry on which the slot has a counted reference. The cache's lock guards it. */
  @Nullable Entry handed;

  private volatile long state;

  Slot(RegionCache cache, long state) {
    this.cache = cache;
    this.state = state;
  }

  /** A slot that keeps the next one off its cache line. */
  @SuppressWarnings("unused")
  static final class Padded extends Slot {
    private long pad0;
    private long pad1;
    private long pad2;
    private long pad3;
    private long pad4;
    private long pad5;
    private long pad6;
    private long pad7;

    Padded(RegionCache cache) {
      super(cache, 0);
    }
  }

  final long state() {
    return state;
  }

  /** For whoever has claimed the slot. */
  final long ticket() {
    return state & ~HANDED;
  }

  final boolean claim(int id) {
    long free = state & ~(ID | HANDED);
    return STATE.compareAndSet(this, free, free | id);
  }

  /** Frees the slot if it is in state {@code expected}. */
  final boolean free(long expected) {
    return STATE.compareAndSet(this, expected, (expected & ~(ID | HANDED)) + GENERATION);
  }

  /** Sets the handed flag if the slot holds the entry. */
  final boolean markHanded(int id) {
    long seen = state;
    return (seen & (ID | HANDED)) == id && STATE.compareAndSet(this, seen, seen | HANDED);
  }

  final void giveBack(long ticket) {
    if (cache.overLimit || !free(ticket)) {
      OutOfLine.settle(cache, this, ticket);
    }
  }

  private static VarHandle stateHandle() {
    try {
      return MethodHandles.lookup().findVarHandle(Slot.class, "state", long.class);
    } catch (ReflectiveOperationException e) {
      throw new LinkageError("Slot.state", e);
    }
  }
}
