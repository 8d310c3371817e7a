package io.mkey4j.mlx5.internal.umr;

import static io.mkey4j.mlx5.internal.umr.WqeAbi.*;

import io.mkey4j.mlx5.internal.command.Commands.CreateKey;
import io.mkey4j.verbs.Access;
import java.nio.ByteBuffer;

/**
 * Writes the bytes that libmlx5 posts to bind a type 1 memory window and to invalidate a key
 * (providers/mlx5/qp.c, set_bind_wr), with three differences.
 *
 * <p>libmlx5 starts a key at its entry's address or at 0, and we at any. It always changes the
 * atomic right, which Linux does only on a card that lets it (hw/mlx5/umr.c, umr_check_mkey_mask).
 * And its control segment has the key's old tag, where ours has the new one: the card is taken not
 * to compare it, as UCX relies on.
 *
 * <p>libmlx5 changes a tag only if the kernel announces that it may. We do not ask, since that
 * matters only for on-demand memory (hw/mlx5/odp.c), over which no key is bound.
 */
final class UmrEncoder {
  private static final int UMR_AT = CONTROL_SIZE;
  private static final int KEY_AT = UMR_AT + UMR_SIZE;
  private static final int LIST_AT = KEY_AT + KEY_SIZE;
  private static final int SEGMENT_SIZE = 16;

  private static final long BIND_MASK =
      SETS_FREE
          | SETS_TAG
          | SETS_START
          | SETS_LENGTH
          | SETS_LOCAL_WRITE
          | SETS_REMOTE_READ
          | SETS_REMOTE_WRITE;

  private static final byte[] ZEROS = new byte[UmrQueue.SLOT_SIZE];

  private UmrEncoder() {}

  /** A request that only completes. */
  static void encodeNothing(int queueNumber, ByteBuffer out, int at) {
    out.put(at, ZEROS)
        .putInt(at + CONTROL_OPCODE, RingAbi.OPCODE_NOP)
        .putInt(at + CONTROL_QPN_SEGMENTS, queueNumber << 8 | 1)
        .put(at + CONTROL_FLAGS, (byte) WANTS_COMPLETION);
  }

  /** Fills the slot that starts at byte {@code at}. The queue adds the request's index. */
  static void encode(UmrRequest request, int queueNumber, ByteBuffer out, int at) {
    out.put(at, ZEROS);
    int size = request.bytes == 0 ? LIST_AT : LIST_AT + BLOCK_SIZE;
    // The fence keeps an invalidation behind the bind of its key. Linux gives every request one.
    out.putInt(at + CONTROL_OPCODE, OPCODE_UMR)
        .putInt(at + CONTROL_QPN_SEGMENTS, queueNumber << 8 | size / SEGMENT_SIZE)
        .put(at + CONTROL_FLAGS, (byte) (WANTS_COMPLETION | SMALL_FENCE))
        .putInt(at + CONTROL_KEY, request.key);
    if (request.bytes == 0) {
      out.put(at + UMR_AT + UMR_FLAGS, (byte) (FLAG_INLINE | FLAG_OFFSET | FLAG_CHECK_QPN))
          .putLong(at + UMR_AT + UMR_MASK, SETS_FREE | SETS_TAG | SETS_QPN)
          .put(at + KEY_AT + KEY_FREE, (byte) IS_FREE)
          .putInt(at + KEY_AT + KEY_QPN_TAG, CreateKey.ANY_QP << 8);
      return;
    }
    out.put(at + UMR_AT + UMR_FLAGS, (byte) (FLAG_INLINE | FLAG_OFFSET))
        .putShort(at + UMR_AT + UMR_ENTRIES, (short) (BLOCK_SIZE / ENTRY_SIZE))
        .putLong(at + UMR_AT + UMR_MASK, BIND_MASK | (request.setsAtomic ? SETS_ATOMIC : 0))
        .put(at + KEY_AT + KEY_RIGHTS, rights(request.access))
        .putInt(at + KEY_AT + KEY_QPN_TAG, CreateKey.ANY_QP << 8 | (request.key & 0xff))
        .putLong(at + KEY_AT + KEY_START, request.iova)
        .putLong(at + KEY_AT + KEY_LENGTH, request.bytes)
        .putInt(at + LIST_AT + ENTRY_BYTES, (int) request.bytes)
        .putInt(at + LIST_AT + ENTRY_KEY, request.lkey)
        .putLong(at + LIST_AT + ENTRY_ADDRESS, request.address);
  }

  private static byte rights(Access access) {
    return (byte)
        ((access.includes(Access.LOCAL_WRITE) ? RIGHT_LOCAL_WRITE : 0)
            | (access.includes(Access.REMOTE_READ) ? RIGHT_REMOTE_READ : 0)
            | (access.includes(Access.REMOTE_WRITE) ? RIGHT_REMOTE_WRITE : 0)
            | (access.includes(Access.REMOTE_ATOMIC) ? RIGHT_ATOMIC : 0));
  }
}
