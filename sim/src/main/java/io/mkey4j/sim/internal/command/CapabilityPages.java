package io.mkey4j.sim.internal.command;

import static io.mkey4j.sim.internal.command.Refusal.*;

import java.nio.ByteBuffer;

/** The answers to QUERY_HCA_CAP. Positions are bytes from the start of a page. */
public final class CapabilityPages {
  public static final int VHCA_ID = 7;
  public static final int MAX_INDIRECTION = 4;
  public static final int ATOMIC_ALIGNMENT = 32;
  public static final int MIN_LOG_ENTITY = 12;
  public static final int CHOSEN_BASE = 0xf00000;
  public static final int LOG_CHOSEN = 12;

  private static final int HEADER = 16;
  private static final int PAGE_SIZE = 4096;

  private CapabilityPages() {}

  public static void query(Specification device, ByteBuffer in, ByteBuffer out) {
    require(
        out.capacity() >= HEADER + PAGE_SIZE, BAD_OUTPUT_LENGTH, "the output is below 4112 bytes");
    ByteBuffer page = out.slice(HEADER, PAGE_SIZE);
    switch (in.getChar(6) >> 1) {
      case 0 -> general(device, page);
      case 3 -> atomic(device, page);
      case 0x20 -> general2(device, page);
      default -> throw new Refusal(BAD_PARAMETER, "the capability page is not modelled");
    }
  }

  private static void general(Specification device, ByteBuffer page) {
    page.putInt(4, 1 << 31 | VHCA_ID); // hca_cap_2, vhca_id
    page.put(29, (byte) (0xc0 | 24)); // relaxed_ordering_write and _read, log_max_mkey
    page.put(32, (byte) MAX_INDIRECTION);
    page.put(33, (byte) ((device.ksm() ? 0x80 : 0) | 64)); // fixed_buffer_size, log_max_mrw_sz
    page.put(35, (byte) Integer.numberOfTrailingZeros(device.maxListEntries()));
    page.put(55, (byte) 1); // num_ports
    page.put(56, (byte) 30); // log_max_msg
    // umr_modify_atomic_disabled, umr_indirect_mkey_disabled
    page.put(65, (byte) ((device.atomicKsm() ? 0 : 0x80) | (device.pooledKeys() ? 0 : 0x40)));
    page.put(67, (byte) (device.atomics() ? 2 : 0));
    page.put(117, (byte) (device.relaxedOnly() ? 0x40 : 0)); // mkc_order_write_after_write_ro_only
  }

  private static void atomic(Specification device, ByteBuffer page) {
    if (device.atomics()) {
      page.putShort(18, (short) 3); // compare-swap and fetch-add
      page.putShort(22, (short) (4 | 8 | 16 | ATOMIC_ALIGNMENT)); // operand sizes
    }
  }

  private static void general2(Specification device, ByteBuffer page) {
    if (device.exportedKeys()) {
      page.putInt(28, 0x100); // cross_vhca_object_to_object_supported
      page.putLong(32, 4); // allowed_object_for_other_vhca_access
    }
    page.put(53, (byte) MIN_LOG_ENTITY);
    if (device.symmetricKeys()) {
      page.putInt(120, 1 << 31 | LOG_CHOSEN << 24 | CHOSEN_BASE); // mkey_by_name
    }
  }
}
