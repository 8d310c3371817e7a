package io.mkey4j.ksm.internal.key;

import io.mkey4j.mlx5.internal.command.ExportedObject;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.internal.util.Ranges;
import io.mkey4j.verbs.internal.util.TokenHeader;
import java.nio.ByteBuffer;
import java.util.Arrays;

/** What an importer needs, in the format of docs/keys.md. */
public record ExportToken(ExportedObject object, long iova, long length, Access access) {
  private static final int MAGIC = 0x4d4b58;
  private static final int VERSION = 1;
  private static final int SIZE = 28 + ExportedObject.SECRET_SIZE;

  public byte[] encode() {
    byte[] bytes = new byte[SIZE];
    ByteBuffer.wrap(bytes)
        .putInt(MAGIC << 8 | VERSION)
        .putShort((short) object.vhcaId())
        .putShort((short) access.verbsFlags())
        .putInt(object.index())
        .putLong(iova)
        .putLong(length)
        .put(object.secret());
    return bytes;
  }

  /** Throws {@link IllegalArgumentException} for anything that {@link #encode} does not write. */
  public static ExportToken decode(byte[] bytes) {
    ByteBuffer in = TokenHeader.open("export token", bytes, MAGIC, VERSION, SIZE);
    int vhcaId = Short.toUnsignedInt(in.getShort());
    int flags = Short.toUnsignedInt(in.getShort());
    int index = in.getInt();
    long iova = in.getLong();
    long length = in.getLong();
    Ranges.checkIova(iova, length);
    Access access = Access.fromVerbsFlags(flags);
    if (index >>> 24 != 0
        || access.verbsFlags() != flags
        || access.includes(Access.REMOTE_ATOMIC)) {
      throw new IllegalArgumentException(
          "the export token is damaged: no export has index 0x%x and rights 0x%x"
              .formatted(index, flags));
    }
    return new ExportToken(
        new ExportedObject(vhcaId, index, Arrays.copyOfRange(bytes, in.position(), SIZE)),
        iova,
        length,
        access);
  }
}
