package io.mkey4j.ksm.internal.lifecycle;

import io.mkey4j.verbs.internal.util.Handles;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * Something that is deallocated once it is closed and nobody uses it, by whichever thread is last.
 * One word has the state, and nothing here waits or locks.
 *
 * <p>It counts two kinds of user. A <em>call</em> runs between {@link #enter} and {@link #exit}:
 * closing refuses new ones, and deallocation follows the last. A <em>reference</em> lasts from
 * {@link #retain} to {@link #release}: it puts off {@link #closeWhenUnreferenced}, but no other
 * close.
 *
 * <p>A deallocation that throws is <em>refused</em>. The next close tries it again, and so does the
 * {@link Janitor}.
 */
public abstract class Counted {
  private static final VarHandle STATE = Handles.field(MethodHandles.lookup(), "state", long.class);
  private static final long CLOSED = 1;
  private static final long CLOSES_UNREFERENCED = 2;
  private static final long HAS_CHILDREN = 4;
  private static final long DEALLOCATING = 8;
  private static final long REFUSED = 16;
  private static final long CALL = 32;
  private static final long REFERENCE = 1L << 32;
  private static final long CALLS = REFERENCE - CALL;

  @SuppressWarnings("unused")
  private volatile long state;

  /** Frees what this holds. If it throws, it is called again later. */
  protected abstract void deallocate();

  /** Who repeats a refused deallocation; null where only a close does. */
  public abstract @Nullable Janitor janitor();

  /**
   * Closes this, and deallocates on this thread all that nobody uses. It waits for no other thread,
   * and throws no refusal.
   */
  public void startClose() {
    markClosed();
    tryDeallocate();
  }

  public boolean isOpen() {
    return (state & CLOSED) == 0;
  }

  public final void checkOpen() {
    if ((state & CLOSED) != 0) {
      throw closedFailure();
    }
  }

  /** What a use after close throws. */
  protected IllegalStateException closedFailure() {
    return new IllegalStateException(this + " is closed");
  }

  public void enter() {
    if (!tryEnter()) {
      throw closedFailure();
    }
  }

  public final boolean tryEnter() {
    return addIfOpen(CALL);
  }

  public final void exit() {
    if (isDue((long) STATE.getAndAdd(this, -CALL) - CALL)) {
      tryDeallocate();
    }
  }

  /** Runs a call that this must outlast. */
  public final <T extends @Nullable Object> T whileOpen(Supplier<T> call) {
    enter();
    try {
      return call.get();
    } finally {
      exit();
    }
  }

  /** Adds a reference, unless this is closed. */
  public final boolean tryRetain() {
    return addIfOpen(REFERENCE);
  }

  /** Adds references, open or not. */
  public final void retain(int count) {
    STATE.getAndAdd(this, count * REFERENCE);
  }

  /**
   * Drops a reference, and says whether that has closed this. The caller then goes on to {@link
   * #startClose}, once it holds no lock.
   */
  public final boolean release() {
    return closeIfUnreferenced(-REFERENCE, 0);
  }

  /** {@link #release}, and then that close, for a caller that holds no lock. */
  public final void releaseAndClose() {
    if (release()) {
      startClose();
    }
  }

  /** Lets the last reference close this. It answers as {@link #release} does. */
  public final boolean closeWhenUnreferenced() {
    return closeIfUnreferenced(0, CLOSES_UNREFERENCED);
  }

  public final int refCount() {
    return (int) (state / REFERENCE);
  }

  /** Refuses new users, and lets a refused deallocation be tried again. */
  public void markClosed() {
    markOnlyThisClosed();
  }

  /** The same with no step for its children, so it takes no lock. A close must follow. */
  public final void markOnlyThisClosed() {
    long seen;
    do {
      seen = state;
    } while (!STATE.compareAndSet(this, seen, (seen | CLOSED) & ~REFUSED));
  }

  /** Deallocates this now if it is closed and unused, and returns the refusal, if any. */
  protected final @Nullable Throwable tryDeallocate() {
    for (long seen = state; isDue(seen); seen = state) {
      if (STATE.compareAndSet(this, seen, seen | DEALLOCATING)) {
        return attempt();
      }
    }
    return null;
  }

  /** A whole close in one atomic step, for what has no user. It throws a refusal. */
  protected final boolean closeIfUnused() {
    if (!STATE.compareAndSet(this, 0L, CLOSED | DEALLOCATING)) {
      return false;
    }
    try {
      deallocate();
      return true;
    } catch (Throwable e) {
      refused(e);
      throw e;
    }
  }

  /** While it has any, it is not deallocated. */
  protected final void setHasChildren(boolean any) {
    if (any) {
      STATE.getAndBitwiseOr(this, HAS_CHILDREN);
    } else {
      STATE.getAndBitwiseAnd(this, ~HAS_CHILDREN);
    }
  }

  /** The same for a child that may come late: false if deallocation has begun. */
  final boolean tryAddChild() {
    for (long seen = state; (seen & DEALLOCATING) == 0; seen = state) {
      if (STATE.compareAndSet(this, seen, seen | HAS_CHILDREN)) {
        return true;
      }
    }
    return false;
  }

  /** Whether it is closed and unused, and nobody has begun to deallocate it. */
  public final boolean isDue() {
    return isDue(state);
  }

  protected final boolean hasChildren() {
    return (state & HAS_CHILDREN) != 0;
  }

  final boolean hasCalls() {
    return (state & CALLS) != 0;
  }

  final boolean isRefused() {
    return (state & REFUSED) != 0;
  }

  @Nullable Throwable attempt() {
    try {
      deallocate();
      return null;
    } catch (Throwable e) {
      refused(e);
      return e;
    }
  }

  void refused(Throwable cause) {
    STATE.getAndBitwiseXor(this, DEALLOCATING | REFUSED);
    Janitor janitor = janitor();
    if (janitor != null) {
      janitor.retry(this, cause);
    }
  }

  private static boolean isDue(long state) {
    return (state & (CALLS | CLOSED | HAS_CHILDREN | DEALLOCATING | REFUSED)) == CLOSED;
  }

  private boolean addIfOpen(long amount) {
    for (long seen = state; (seen & CLOSED) == 0; seen = state) {
      if (STATE.compareAndSet(this, seen, seen + amount)) {
        return true;
      }
    }
    return false;
  }

  private boolean closeIfUnreferenced(long amount, long flag) {
    while (true) {
      long seen = state;
      long next = (seen + amount) | flag;
      boolean last = next < REFERENCE && (next & CLOSES_UNREFERENCED) != 0;
      if (STATE.compareAndSet(this, seen, last ? next | CLOSED : next)) {
        return last;
      }
    }
  }
}
