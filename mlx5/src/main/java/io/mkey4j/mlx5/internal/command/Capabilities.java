package io.mkey4j.mlx5.internal.command;

import io.mkey4j.mlx5.internal.command.Commands.Caps;
import io.mkey4j.mlx5.internal.command.Commands.Header;
import io.mkey4j.verbs.RdmaException;
import java.nio.ByteBuffer;

/**
 * What firmware says about indirect keys.
 *
 * @param maxEntries the longest list of one key
 * @param maxIndirection how many indirect keys may lie on the way to a memory region
 * @param atomicAlignment what an atomic key's entry addresses and length are multiples of; 0 if
 *     indirect keys cannot have the atomic right
 * @param bindableKeys whether a UMR request may fill an indirect key
 */
public record Capabilities(
    boolean ksm,
    int maxEntries,
    int maxIndirection,
    long minEntitySize,
    int atomicAlignment,
    int symmetricBase,
    int symmetricSlots,
    boolean exportableKeys,
    int vhcaId,
    boolean relaxedOnly,
    boolean bindableKeys) {
  private static final int LOG_MIN_ENTITY = 12;

  public boolean atomicKeys() {
    return atomicAlignment != 0;
  }

  /** Whether firmware takes only regions and keys with relaxed ordering. */
  public static boolean relaxedOnly(Firmware firmware) {
    return Caps.RELAXED_ONLY.isSet(page(firmware, Caps.PAGE_GENERAL));
  }

  public static Capabilities query(Firmware firmware) {
    ByteBuffer general = page(firmware, Caps.PAGE_GENERAL);
    ByteBuffer general2 =
        optionalPage(firmware, Caps.PAGE_GENERAL_2, Caps.HAS_GENERAL_2.isSet(general));
    ByteBuffer atomic =
        optionalPage(
            firmware,
            Caps.PAGE_ATOMIC,
            Caps.ATOMIC.isSet(general) && !Caps.NO_INDIRECT_ATOMICS.isSet(general));
    Field logMinEntity =
        Caps.LOG_MIN_KSM_ENTITY_VALID.isSet(general2)
            ? Caps.LOG_MIN_KSM_ENTITY
            : Caps.LOG_MIN_ENTITY;
    return new Capabilities(
        Caps.KSM.isSet(general),
        Math.min(KeyLayout.MAX_ENTRIES, 1 << Math.min(Caps.LOG_MAX_LIST.get(general), 16)),
        (int) Caps.MAX_INDIRECTION.get(general),
        1L << Math.max(logMinEntity.get(general2), LOG_MIN_ENTITY),
        Integer.highestOneBit((int) Caps.ATOMIC_SIZES.get(atomic) & 0xff),
        (int) Caps.NAMED_KEYS_BASE.get(general2),
        Caps.NAMED_KEYS.isSet(general2) ? 1 << Math.min(Caps.LOG_NAMED_KEYS.get(general2), 24) : 0,
        (Caps.ALIASABLE_OBJECTS.get(general2) & Caps.ALIASABLE_MKEY) != 0
            && (Caps.EXPORTABLE_OBJECTS.get(general2) & Caps.EXPORTABLE_MKEY) != 0,
        (int) Caps.VHCA_ID.get(general),
        Caps.RELAXED_ONLY.isSet(general),
        !Caps.NO_INDIRECT_BINDS.isSet(general));
  }

  private static ByteBuffer page(Firmware firmware, int page) {
    byte[] in = new byte[Header.SIZE];
    Header.OPCODE.set(ByteBuffer.wrap(in), Caps.OPCODE);
    // The low bit asks for the current values, not the maximum ones.
    Header.OP_MOD.set(ByteBuffer.wrap(in), page << 1 | 1);
    return firmware
        .general("QUERY_HCA_CAP of page " + page, in, Header.SIZE + Caps.PAGE_SIZE)
        .slice(Header.SIZE, Caps.PAGE_SIZE);
  }

  private static ByteBuffer optionalPage(Firmware firmware, int page, boolean advertised) {
    try {
      return advertised ? page(firmware, page) : ByteBuffer.allocate(Caps.PAGE_SIZE);
    } catch (RdmaException e) {
      if (e.isShortage()) {
        throw e;
      }
      // Older firmware refuses the query.

      return ByteBuffer.allocate(Caps.PAGE_SIZE);
    }
  }
}
