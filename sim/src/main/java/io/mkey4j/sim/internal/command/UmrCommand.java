package io.mkey4j.sim.internal.command;

import java.nio.ByteBuffer;

/**
 * A UMR work request, in the two forms of libmlx5's set_bind_wr (providers/mlx5/qp.c): it binds one
 * entry, or it frees the key. Positions are bytes from the start of the request.
 */
public final class UmrCommand {
  private static final int UMR = 0x25;
  private static final int SIGNALLED = 8;
  private static final int INLINE = 0x80;
  private static final int ANY_QP = 0xffffff;
  // free, the tag, and the queue pair's number
  private static final long FREEING_FIELDS = 0x2000_6000;
  // free, three rights, the tag, start_addr and len
  private static final long BINDING_FIELDS = 0x201c_2041;
  private static final long ATOMIC_FIELD = 0x20_0000;

  private final ByteBuffer bytes;

  /** Keeps the bytes, which must not change. */
  public UmrCommand(byte[] request) {
    bytes = ByteBuffer.wrap(request);
  }

  /** Whether it has one of the two forms, and is meant for this queue. */
  public boolean isWellFormed(int queueNumber) {
    int segments = frees() ? 8 : 12;
    return bytes.getInt(0) == UMR
        && bytes.getInt(4) == (queueNumber << 8 | segments)
        && (bytes.get(11) & SIGNALLED) != 0
        && (bytes.get(16) & INLINE) != 0
        && bytes.getShort(20) == (frees() ? 0 : 4)
        && bytes.getShort(22) == 0
        && bytes.getInt(68) >>> 8 == ANY_QP
        && (frees()
            ? fields() == FREEING_FIELDS
            : (fields() & ~ATOMIC_FIELD) == BINDING_FIELDS && hasRoomAndPadding());
  }

  public int index() {
    return bytes.getInt(12) >>> 8;
  }

  public boolean frees() {
    return (bytes.get(64) & 0x40) != 0;
  }

  public boolean changesAtomic() {
    return (fields() & ATOMIC_FIELD) != 0;
  }

  /** The rights as {@link Right} has them. The atomic one counts only if it is changed. */
  public int access() {
    int flags = bytes.get(66);
    return Right.LOCAL_READ.bit
        | ((flags & 0x08) != 0 ? Right.LOCAL_WRITE.bit : 0)
        | ((flags & 0x10) != 0 ? Right.REMOTE_READ.bit : 0)
        | ((flags & 0x20) != 0 ? Right.REMOTE_WRITE.bit : 0)
        | ((flags & 0x40) != 0 && changesAtomic() ? Right.REMOTE_ATOMIC.bit : 0);
  }

  public int tag() {
    return bytes.get(71) & 0xff;
  }

  public long start() {
    return bytes.getLong(80);
  }

  public long length() {
    return bytes.getLong(88);
  }

  public long entryBytes() {
    return Integer.toUnsignedLong(bytes.getInt(128));
  }

  public int entryKey() {
    return bytes.getInt(132);
  }

  public long entryAddress() {
    return bytes.getLong(136);
  }

  private long fields() {
    return bytes.getLong(24);
  }

  private boolean hasRoomAndPadding() {
    return length() > 0
        && length() <= entryBytes()
        && entryBytes() <= 1L << 31
        && Long.compareUnsigned(length() - 1, ~start()) <= 0
        && bytes.slice(144, 48).equals(ByteBuffer.allocate(48));
  }
}
