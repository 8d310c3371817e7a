package io.mkey4j.gpu.internal.driver;

import io.mkey4j.gpu.internal.driver.Driver.Allocation;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.RdmaException.Reason;
import io.mkey4j.verbs.internal.ffi.Structs;
import java.nio.ByteBuffer;
import java.util.Locale;
import java.util.UUID;

/** Identities and checks that the vendors share. */
final class Gpus {
  private Gpus() {}

  /** The UUID at {@code offset}, which prints as the vendors' tools print it. */
  static UUID uuid(byte[] bytes, int offset) {
    ByteBuffer bigEndian = ByteBuffer.wrap(bytes);
    return new UUID(bigEndian.getLong(offset), bigEndian.getLong(offset + Long.BYTES));
  }

  /** What a {@code GetPCIBusId} call gives, as sysfs spells it; empty if it refuses. */
  static String pciAddress(Calls calls, String function, int device) {
    ByteBuffer text = Structs.of(32);
    if (calls.status(function, Structs.bytes(text), text.capacity(), device) != 0) {
      return "";
    }
    return Structs.string(text, 0).toLowerCase(Locale.ROOT).replaceFirst("^0+(?=\\w{4}:)", "");
  }

  static void checkOrdinal(int device, int count) {
    if (device < 0 || device >= count) {
      throw new IllegalArgumentException(
          "there is no GPU %s: ordinals go from 0 to %s".formatted(device, count - 1));
    }
  }

  static void checkOneAllocation(Allocation allocation, long address, long length) {
    if (length > allocation.base() + allocation.size() - address) {
      throw new RdmaException(
          Reason.UNSUPPORTED,
          ("%s bytes at 0x%x go beyond the allocation of %s bytes at 0x%x, and this vendor's"
                  + " dma-buf holds one allocation")
              .formatted(length, address, allocation.size(), allocation.base()));
    }
  }
}
