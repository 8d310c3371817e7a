package io.mkey4j.verbs.internal.seam;

import io.mkey4j.verbs.internal.util.Text;
import io.mkey4j.verbs.internal.util.TokenHeader;
import java.nio.ByteBuffer;

/**
 * One end of a connection, in the format of docs/transport.md.
 *
 * @param psn the first packet sequence number that it sends
 * @param mtu an {@code enum ibv_mtu}
 * @param maxReads how many reads and atomics it answers at once
 */
public record Endpoint(
    int number, int psn, int lid, int mtu, int maxReads, long gidHigh, long gidLow) {
  /** Queue pair numbers and sequence numbers are below this. */
  public static final int LIMIT = 1 << 24;

  private static final int SIZE = 32;
  private static final int MAGIC = 0x4d4b43;
  private static final int VERSION = 1;
  private static final int MTU_4096 = 5;

  public byte[] encode() {
    byte[] bytes = new byte[SIZE];
    ByteBuffer.wrap(bytes)
        .putInt(MAGIC << 8 | VERSION)
        .putInt(number)
        .putInt(psn)
        .putShort((short) lid)
        .put((byte) mtu)
        .put((byte) maxReads)
        .putLong(gidHigh)
        .putLong(gidLow);
    return bytes;
  }

  /** Throws {@link IllegalArgumentException} for anything that {@link #encode} does not write. */
  public static Endpoint decode(byte[] bytes) {
    ByteBuffer in = TokenHeader.open("connection address", bytes, MAGIC, VERSION, SIZE);
    Endpoint end =
        new Endpoint(
            in.getInt(),
            in.getInt(),
            Short.toUnsignedInt(in.getShort()),
            in.get(),
            Byte.toUnsignedInt(in.get()),
            in.getLong(),
            in.getLong());
    if (Integer.compareUnsigned(end.number | end.psn, LIMIT) >= 0
        || end.mtu < 1
        || end.mtu > MTU_4096
        || end.maxReads == 0) {
      throw new IllegalArgumentException("the connection address is damaged: " + end);
    }
    return end;
  }

  /** The GID as {@code ibv_devinfo -v} shows it. */
  public String gid() {
    return Text.gid(gidHigh, gidLow);
  }
}
