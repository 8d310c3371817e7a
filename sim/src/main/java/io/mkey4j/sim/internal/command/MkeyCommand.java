package io.mkey4j.sim.internal.command;

import static io.mkey4j.sim.internal.command.Refusal.*;

import io.mkey4j.verbs.internal.ibv.VerbsAbi;
import java.nio.ByteBuffer;

/**
 * A decoded CREATE_MKEY. It reads whole big-endian words by byte position, where the encoder
 * declares bit fields, so that one mistake cannot be made on both sides.
 */
public final class MkeyCommand {
  private static final int HEADER = 272;
  private static final int ENTRY = 16;
  private static final int KLM_GROUP = 4;
  private static final int KLM = 2;
  private static final int KSM = 3;

  public final int chosenIndex;
  public final int tag;
  public final int pdn;
  public final int access;
  public final boolean ksm;
  public final boolean free;
  public final boolean relaxedWrites;
  public final int logEntity;
  public final long start;
  public final long length;
  public final int count;

  private final ByteBuffer in;
  // Each field is cleared as it is read, so what remains was not understood.
  private final ByteBuffer unread;

  public MkeyCommand(ByteBuffer in) {
    require(in.capacity() >= HEADER, BAD_INPUT_LENGTH, "the input is shorter than its header");
    this.in = in;
    unread = ByteBuffer.allocate(HEADER).put(0, in, 0, HEADER);
    take(0, -1); // The opcode, and the uid that the kernel overwrites.
    chosenIndex = take(8, 0xffffff);
    free = take(16, 0x40000000) != 0;
    require(
        free == (take(16, 0x8000) != 0),
        BAD_PARAMETER,
        "free and umr_en are modelled only together");
    relaxedWrites = (in.getInt(16) & 0x40000) != 0;
    int mode = take(16, 0x1c000000) << 2 | take(16, 0x300);
    require(mode == KLM || mode == KSM, BAD_PARAMETER, "the access mode is neither KLM nor KSM");
    ksm = mode == KSM;
    access =
        take(16, 0x4000) * Right.REMOTE_ATOMIC.bit
            | take(16, 0x2000) * Right.REMOTE_WRITE.bit
            | take(16, 0x1000) * Right.REMOTE_READ.bit
            | take(16, 0x800) * Right.LOCAL_WRITE.bit
            | take(16, 0x400) * Right.LOCAL_READ.bit
            | (take(16, 0x40000) | take(72, 0x40)) * VerbsAbi.ACCESS_RELAXED_ORDERING;
    require(take(20, 0xffffff00) == 0xffffff, BAD_PARAMETER, "qpn is not 0xffffff");
    tag = take(20, 0xff);
    pdn = take(28, 0xffffff);
    start = takeLong(32);
    length = takeLong(40);
    logEntity = take(72, 0x1f);
    long actual = Integer.toUnsignedLong(take(96, -1));
    // DPDK (mlx5_devx_cmd_mkey_create) and libdpcp (mkey.cpp) round a KLM list and both of its
    // sizes up to 4 entries. Linux (vdpa/mlx5/core/mr.c) leaves the actual size exact. That
    // firmware refuses anything else is inferred.
    long sent = ksm ? actual : (actual + KLM_GROUP - 1) / KLM_GROUP * KLM_GROUP;
    long room = Integer.toUnsignedLong(take(68, -1));
    // rdma-core's _mlx5dv_create_mkey sends an empty list, with room for whole groups.
    require(
        free ? !ksm && sent == 0 && room > 0 && room % KLM_GROUP == 0 : room == sent,
        BAD_PARAMETER,
        "the translation sizes differ, or a KLM list is not padded to 4 entries");
    for (int at = 0; at < HEADER; at += Integer.BYTES) {
      if (unread.getInt(at) != 0) {
        throw new Refusal(
            BAD_PARAMETER, "a reserved or unmodelled bit is set in the word at byte " + at);
      }
    }
    require(
        in.capacity() == HEADER + ENTRY * sent,
        BAD_INPUT_LENGTH,
        "the input's length does not match its entry count");
    int used = (int) sent;
    while (!ksm && used > 0 && sent - used < KLM_GROUP - 1 && isPadding(used - 1)) {
      used--;
    }
    require(used <= actual, BAD_PARAMETER, "the padding is not zero");
    count = used;
  }

  private boolean isPadding(int entry) {
    return (byteCount(entry) | lkey(entry) | address(entry)) == 0;
  }

  public long byteCount(int entry) {
    return Integer.toUnsignedLong(in.getInt(HEADER + ENTRY * entry));
  }

  public int lkey(int entry) {
    return in.getInt(HEADER + ENTRY * entry + 4);
  }

  public long address(int entry) {
    return in.getLong(HEADER + ENTRY * entry + 8);
  }

  private int take(int at, int mask) {
    int word = unread.getInt(at);
    unread.putInt(at, word & ~mask);
    return (word & mask) >>> Integer.numberOfTrailingZeros(mask);
  }

  private long takeLong(int at) {
    unread.putLong(at, 0);
    return in.getLong(at);
  }
}
