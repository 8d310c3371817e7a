package io.mkey4j.mlx5.internal.umr;

import com.sun.jna.Memory;
import com.sun.jna.Pointer;
import io.mkey4j.mlx5.internal.devx.Mlx5dv;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.internal.ffi.Structs;
import io.mkey4j.verbs.internal.ibv.Ibv;
import io.mkey4j.verbs.internal.os.Libc;
import io.mkey4j.verbs.internal.qp.QueueAbi;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.function.IntConsumer;

/**
 * A queue pair's send and completion rings, written and read as libmlx5 does (providers/mlx5/qp.c,
 * post_send_db; cq.c, get_sw_cqe), with no native call. One thread at a time.
 *
 * <p>Only for x86-64. There stores to memory reach the card in order, and a full fence is a locked
 * instruction, which also flushes the write-combining buffers of the doorbell register.
 */
final class Rings {
  private static final VarHandle WORDS =
      MethodHandles.byteBufferViewVarHandle(long[].class, ByteOrder.BIG_ENDIAN);
  private static final VarHandle INTS =
      MethodHandles.byteBufferViewVarHandle(int[].class, ByteOrder.BIG_ENDIAN);
  private static final int BLOCK = WqeAbi.BLOCK_SIZE;
  private static final int SEGMENTS_IN_BLOCK = BLOCK / WqeAbi.CONTROL_SIZE;

  // Often enough that the first keys of a batch are handled while the card binds the rest.
  private static final int REQUESTS_PER_COMPLETION = 8;

  private final ByteBuffer requests;
  private final ByteBuffer postedRecord;
  private final ByteBuffer register;
  private final int blueFlameSize;
  private final ByteBuffer completions;
  private final ByteBuffer consumedRecord;
  private final int entries;

  /** The first block of each request in flight, by which a completion names it. */
  private final short[] firstBlocks = new short[UmrQueue.DEPTH];

  private int blocks;
  private int posted;
  private int ended;
  private int consumed;
  private int registerOffset;

  /** From now on libmlx5 must neither post nor poll. */
  Rings(long qp) {
    try (Memory out = new Memory(RingAbi.QP_SIZE + RingAbi.CQ_SIZE)) {
      out.clear();
      ByteBuffer object =
          Structs.of(RingAbi.OBJ_CQ_OUT + Long.BYTES)
              .putLong(RingAbi.OBJ_QP_IN, qp)
              .putLong(RingAbi.OBJ_QP_OUT, Pointer.nativeValue(out))
              .putLong(RingAbi.OBJ_CQ_IN, Structs.pointerAt(qp + RingAbi.IBV_QP_SEND_CQ))
              .putLong(RingAbi.OBJ_CQ_OUT, Pointer.nativeValue(out) + RingAbi.QP_SIZE);
      Ibv.check(
          Mlx5dv.mlx5dv_init_obj(Structs.bytes(object), RingAbi.OBJ_QP_AND_CQ), "mlx5dv_init_obj");
      Pointer cq = out.share(RingAbi.QP_SIZE);
      int ringSize = out.getInt(RingAbi.QP_BLOCKS) * BLOCK;
      entries = cq.getInt(RingAbi.CQ_ENTRIES);
      if (out.getInt(RingAbi.QP_STRIDE) != BLOCK
          || ringSize < UmrQueue.DEPTH * UmrQueue.SLOT_SIZE
          || cq.getInt(RingAbi.CQ_ENTRY_SIZE) != RingAbi.CQE_SIZE
          || entries < 2 * UmrQueue.DEPTH) {
        throw new RdmaException(
            RdmaException.Reason.UNSUPPORTED, "libmlx5's rings have an unknown shape");
      }
      blueFlameSize = out.getInt(RingAbi.QP_REGISTER_SIZE);
      requests = view(out.getLong(RingAbi.QP_RING), ringSize);
      postedRecord = view(out.getLong(RingAbi.QP_RECORD) + RingAbi.RECORD_POSTED, Integer.BYTES);
      register = view(out.getLong(RingAbi.QP_REGISTER), Math.max(2 * blueFlameSize, Long.BYTES));
      completions = view(cq.getLong(RingAbi.CQ_RING), entries * RingAbi.CQE_SIZE);
      consumedRecord = view(cq.getLong(RingAbi.CQ_RECORD), Integer.BYTES);
    }
  }

  /** As {@link UmrQueue#post}. It changes the slots' control segments. */
  void post(ByteBuffer slots, int count) {
    int at = 0;
    int size = 0;
    for (int slot = 0; slot < count; slot++) {
      at = slot * UmrQueue.SLOT_SIZE;
      int segments = slots.getInt(at + WqeAbi.CONTROL_QPN_SEGMENTS) & 0xff;
      size = (segments + SEGMENTS_IN_BLOCK - 1) / SEGMENTS_IN_BLOCK * BLOCK;
      slots.putShort(at + WqeAbi.CONTROL_OPCODE + 1, (short) blocks);
      if (slot != count - 1 && (slot + 1) % REQUESTS_PER_COMPLETION != 0) {
        int flags = at + WqeAbi.CONTROL_FLAGS;
        slots.put(flags, (byte) (slots.get(flags) & ~WqeAbi.WANTS_COMPLETION));
      }
      int to = blocks * BLOCK & (requests.capacity() - 1);
      int untilEnd = Math.min(size, requests.capacity() - to);
      requests.put(to, slots, at, untilEnd);
      if (untilEnd < size) {
        requests.put(0, slots, at + untilEnd, size - untilEnd);
      }
      firstBlocks[posted++ & (UmrQueue.DEPTH - 1)] = (short) blocks;
      blocks += size / BLOCK;
    }
    INTS.setRelease(postedRecord, 0, blocks & 0xffff);
    // A lone request goes into the register whole (BlueFlame), which saves the card fetching it.
    ring(slots, at, count == 1 && size <= blueFlameSize ? size : Long.BYTES);
  }

  /** As {@link UmrQueue#poll}, and says whether any had come. */
  boolean poll(IntConsumer statuses) {
    int before = consumed;
    for (int at; (at = nextCompletion()) >= 0; ) {
      short named = completions.getShort(at + RingAbi.CQE_COUNTER);
      int status = statusAt(at);
      if (!isInFlight(named)) {
        throw new RdmaException(
            RdmaException.Reason.UNKNOWN, "a completion names no request in flight");
      }
      consume();
      // A request that asked for no completion gets one only if it fails.
      for (; firstBlocks[ended & (UmrQueue.DEPTH - 1)] != named; ended++) {
        // A flush does not show that those before it have succeeded.
        statuses.accept(status == QueueAbi.WC_WR_FLUSH_ERR ? status : QueueAbi.WC_SUCCESS);
      }
      ended++;
      statuses.accept(status);
    }
    return consumed != before;
  }

  /** Starts over, after the queue pair has been reset. */
  void rewind() {
    while (nextCompletion() >= 0) {
      consume();
    }
    blocks = 0;
    ended = posted;
  }

  private boolean isInFlight(short firstBlock) {
    for (int request = ended; request != posted; request++) {
      if (firstBlocks[request & (UmrQueue.DEPTH - 1)] == firstBlock) {
        return true;
      }
    }
    return false;
  }

  private void ring(ByteBuffer slots, int at, int size) {
    VarHandle.fullFence();
    for (int word = 0; word < size; word += Long.BYTES) {
      WORDS.setRelease(register, registerOffset + word, slots.getLong(at + word));
    }
    VarHandle.fullFence();
    registerOffset ^= blueFlameSize;
  }

  /** Where it lies, or -1. */
  private int nextCompletion() {
    int at = (consumed & (entries - 1)) * RingAbi.CQE_SIZE;
    int last =
        (int) INTS.getAcquire(completions, at + RingAbi.CQE_OPCODE_OWNER + 1 - Integer.BYTES)
            & 0xff;
    boolean ours = ((last & RingAbi.CQE_OWNER) != 0) == ((consumed & entries) != 0);
    return ours && last >>> 4 != RingAbi.CQE_INVALID ? at : -1;
  }

  // The card needs the count only so as not to overrun the ring, of which half is spare.
  private void consume() {
    if (++consumed % (UmrQueue.DEPTH / 2) == 0) {
      INTS.setRelease(consumedRecord, 0, consumed & 0xffffff);
    }
  }

  private int statusAt(int at) {
    if ((completions.get(at + RingAbi.CQE_OPCODE_OWNER) & 0xff) >>> 4 == RingAbi.CQE_SUCCESS) {
      return QueueAbi.WC_SUCCESS;
    }
    return switch (completions.get(at + RingAbi.CQE_SYNDROME)) {
      case RingAbi.SYNDROME_LENGTH -> QueueAbi.WC_LOC_LEN_ERR;
      case RingAbi.SYNDROME_MALFORMED -> QueueAbi.WC_LOC_QP_OP_ERR;
      case RingAbi.SYNDROME_PROTECTION -> QueueAbi.WC_LOC_PROT_ERR;
      case RingAbi.SYNDROME_FLUSHED -> QueueAbi.WC_WR_FLUSH_ERR;
      case RingAbi.SYNDROME_BIND -> QueueAbi.WC_MW_BIND_ERR;
      case RingAbi.SYNDROME_NO_ANSWER -> QueueAbi.WC_RETRY_EXC_ERR;
      default -> QueueAbi.WC_GENERAL_ERR;
    };
  }

  private static ByteBuffer view(long address, int length) {
    return Libc.view(address, length).order(ByteOrder.BIG_ENDIAN);
  }
}
