package io.mkey4j.mlx5.internal.command;

import io.mkey4j.mlx5.internal.command.Commands.CreateKey;
import io.mkey4j.mlx5.internal.command.Commands.Header;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.internal.util.Ranges;
import java.nio.ByteBuffer;
import java.util.List;

/**
 * An indirect key: a window of card addresses over a list of other keys.
 *
 * @param entitySize what every entry covers (KSM mode), or 0 where each has its own size (KLM mode)
 */
public record KeyLayout(long start, long length, long entitySize, List<Entry> entries) {
  /** The most that one entry covers. */
  public static final long MAX_ENTRY_BYTES = 1L << 31;

  // A KLM list is padded with zeros to whole groups, as every other driver's is.
  private static final int KLM_GROUP = 4;

  /** The ioctl that carries a command has a 16-bit length, which must hold the padding too. */
  public static final int MAX_ENTRIES =
      (0xffff - CreateKey.SIZE) / CreateKey.ENTRY_SIZE / KLM_GROUP * KLM_GROUP;

  /** {@code bytes} bytes of key {@code lkey}, from {@code address} in that key's own addresses. */
  public record Entry(long bytes, int lkey, long address) {}

  /**
   * The CREATE_MKEY command.
   *
   * @param index the key's index, or 0 to let firmware pick
   */
  public byte[] encode(int pdn, Access access, int tag, int index, boolean relaxed) {
    int sent = entitySize == 0 ? (int) Ranges.roundUp(entries.size(), KLM_GROUP) : entries.size();
    byte[] bytes = new byte[CreateKey.SIZE + sent * CreateKey.ENTRY_SIZE];
    ByteBuffer command = header(bytes, pdn, relaxed);
    CreateKey.CHOSEN_INDEX.set(command, index);
    CreateKey.ATOMIC.set(command, bit(access, Access.REMOTE_ATOMIC));
    CreateKey.REMOTE_WRITE.set(command, bit(access, Access.REMOTE_WRITE));
    CreateKey.REMOTE_READ.set(command, bit(access, Access.REMOTE_READ));
    CreateKey.LOCAL_WRITE.set(command, bit(access, Access.LOCAL_WRITE));

    CreateKey.MODE.set(command, entitySize == 0 ? CreateKey.MODE_KLM : CreateKey.MODE_KSM);

    CreateKey.TAG.set(command, tag);

    CreateKey.START.set(command, start);
    CreateKey.LENGTH.set(command, length);
    CreateKey.LIST_SIZE.set(command, sent);
    CreateKey.LOG_ENTITY.set(command, entitySize == 0 ? 0 : Long.numberOfTrailingZeros(entitySize));
    CreateKey.LIST_ACTUAL_SIZE.set(command, sent);
    int base = CreateKey.SIZE;
    for (Entry entry : entries) {
      CreateKey.ENTRY_BYTES.set(command, base, entry.bytes());
      CreateKey.ENTRY_KEY.set(command, base, Integer.toUnsignedLong(entry.lkey()));
      CreateKey.ENTRY_ADDRESS.set(command, base, entry.address());
      base += CreateKey.ENTRY_SIZE;
    }
    return bytes;
  }

  /** The command for a key that reaches nothing until a UMR request gives it one entry. */
  public static byte[] encodeFree(int pdn, boolean relaxed) {
    byte[] bytes = new byte[CreateKey.SIZE];
    ByteBuffer command = header(bytes, pdn, relaxed);
    CreateKey.FREE.set(command, 1);
    CreateKey.UMR_ENABLED.set(command, 1);
    CreateKey.MODE.set(command, CreateKey.MODE_KLM);
    CreateKey.LIST_SIZE.set(command, KLM_GROUP);
    return bytes;
  }

  private static ByteBuffer header(byte[] bytes, int pdn, boolean relaxed) {
    ByteBuffer command = ByteBuffer.wrap(bytes);
    Header.OPCODE.set(command, CreateKey.OPCODE);
    CreateKey.RELAXED_WRITES.set(command, relaxed ? 1 : 0);
    CreateKey.LOCAL_READ.set(command, 1);
    CreateKey.QPN.set(command, CreateKey.ANY_QP);
    CreateKey.PD.set(command, pdn);
    return command;
  }

  /** The mode's name, for messages. */
  public String mode() {
    return entitySize == 0 ? "KLM" : "KSM";
  }

  private static int bit(Access access, Access right) {
    return access.includes(right) ? 1 : 0;
  }
}
