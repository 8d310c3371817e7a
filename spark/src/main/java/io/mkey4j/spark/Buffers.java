package io.mkey4j.spark;

import io.mkey4j.ksm.BufferPool;
import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.ksm.PooledBuffer;
import io.mkey4j.ksm.Settings;
import io.mkey4j.ksm.SharedBuffer;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.RdmaException;
import org.jspecify.annotations.Nullable;

/**
 * What an executor reads into. A block stays in its buffer until a task has used it, so a share of
 * the limit is kept for pieces, which are free again as soon as their bytes have been copied.
 */
final class Buffers {
  private static final long MAX_PIECE = 1 << 20;
  private static final long MAX_PIECES = 8;

  private final BufferPool blocks;
  private final BufferPool pieces;
  private final long pieceLength;

  Buffers(KeyDomain domain, Settings settings) {
    long limit = ExecutorMemory.bytesOf(settings, ExecutorMemory.POOL);
    long share = Math.min(limit / 8, MAX_PIECES * MAX_PIECE);
    pieceLength = Math.max(1, Math.min(MAX_PIECE, Long.highestOneBit(share)));
    blocks =
        domain
            .poolBuilder(Access.LOCAL_WRITE)
            .name("shuffle-blocks")
            .maxBytes(limit - share)
            .build();
    pieces = domain.poolBuilder(Access.LOCAL_WRITE).name("shuffle-pieces").maxBytes(share).build();
  }

  /** Null if there is no room for it. */
  @Nullable SharedBuffer forBlock(long length) {
    try {
      return SharedBuffer.take(blocks, length);
    } catch (RdmaException e) {
      if (e.reason() == RdmaException.Reason.DEVICE_LOST) {
        throw e;
      }
      return null;
    }
  }

  /** It waits briefly for room. */
  PooledBuffer piece() throws Unavailable {
    try {
      return Room.await(() -> pieces.take(pieceLength), () -> pieces.stats().liveBuffers() > 0);
    } catch (RdmaException e) {
      throw new Unavailable(
          Fallbacks.Kind.NO_ROOM,
          "no buffer fits within "
              + ExecutorMemory.POOL
              + " and the host's limits: "
              + e.getMessage());
    }
  }

  void trim() {
    blocks.trim();
    pieces.trim();
  }

  void close() {
    try (BufferPool first = blocks;
        BufferPool second = pieces) {
      // Each closes, even if the other throws.
    }
  }
}
