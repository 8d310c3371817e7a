package io.mkey4j.ksm.internal.pool;

import static java.util.Objects.requireNonNull;

import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;
import java.util.Arrays;
import java.util.concurrent.locks.LockSupport;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * One stripe's closed blocks, by size class, and its share of the counts. Its lock is one word:
 * whoever finds it taken goes to the pool instead of waiting.
 */
final class BlockCache {
  private static final VarHandle WORD = MethodHandles.arrayElementVarHandle(long[].class);
  private static final int MAX_BATCH = 32;
  private static final long BATCH_BYTES = 128 << 10;

  // One array has all that is written, with a gap at each end that keeps other threads' objects off
  // its lines.
  private static final int GAP = 16;
  private static final int LOCK = GAP;
  private static final int TAKES = GAP + 1;
  private static final int CLOSES = GAP + 2;
  private static final int BYTES = GAP + 3;
  private static final int DEPTHS = GAP + 4;

  private final long[] words = new long[DEPTHS + SizeClasses.COUNT + GAP];
  private final @Nullable Block[] @Nullable [] stacks = new Block[SizeClasses.COUNT][];

  boolean tryLock() {
    return WORD.compareAndSet(words, LOCK, 0L, 1L);
  }

  void lock() {
    while (!tryLock()) {
      LockSupport.parkNanos(1);
    }
  }

  void unlock() {
    WORD.setRelease(words, LOCK, 0L);
  }

  /** This and all below, up to the counts, need the lock. */
  @Nullable Block pop(int sizeClass) {
    int depth = (int) words[DEPTHS + sizeClass];
    if (depth == 0) {
      return null;
    }
    @Nullable Block[] stack = requireNonNull(stacks[sizeClass]);
    Block block = stack[GAP + depth - 1];
    stack[GAP + depth - 1] = null;
    words[DEPTHS + sizeClass]--;
    return block;
  }

  /** Says whether there was room. A stack holds two batches. */
  boolean push(int sizeClass, Block block) {
    @Nullable Block[] stack = stacks[sizeClass];
    if (stack == null) {
      int batch = (int) Math.max(1, Math.min(MAX_BATCH, BATCH_BYTES / block.extent.size));
      stack = new Block[2 * batch + 2 * GAP];
      stacks[sizeClass] = stack;
    }
    int depth = (int) words[DEPTHS + sizeClass];
    if (depth == stack.length - 2 * GAP) {
      return false;
    }
    stack[GAP + depth] = block;
    words[DEPTHS + sizeClass]++;
    return true;
  }

  /** Takes half of a full stack. */
  Block[] popBatch(int sizeClass) {
    Block[] batch = new Block[(int) words[DEPTHS + sizeClass] / 2];
    Arrays.setAll(batch, unused -> requireNonNull(pop(sizeClass)));
    return batch;
  }

  void drain(Consumer<Block> into) {
    for (int sizeClass = 0; sizeClass < SizeClasses.COUNT; sizeClass++) {
      for (Block block; (block = pop(sizeClass)) != null; ) {
        into.accept(block);
      }
    }
  }

  void countTake(long length) {
    words[TAKES]++;
    words[BYTES] += length;
  }

  void uncountTake(long length) {
    words[TAKES]--;
    words[BYTES] -= length;
  }

  void countClose(long length) {
    words[CLOSES]++;
    words[BYTES] -= length;
  }

  long takes() {
    return (long) WORD.getOpaque(words, TAKES);
  }

  long closes() {
    return (long) WORD.getOpaque(words, CLOSES);
  }

  /** Those taken less those closed, which is negative in a stripe that only closes. */
  long bytes() {
    return (long) WORD.getOpaque(words, BYTES);
  }
}
