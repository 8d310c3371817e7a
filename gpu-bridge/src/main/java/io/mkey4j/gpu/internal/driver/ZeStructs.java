package io.mkey4j.gpu.internal.driver;

import com.sun.jna.Memory;
import com.sun.jna.Pointer;
import io.mkey4j.verbs.internal.ffi.Structs;
import java.nio.ByteBuffer;

/** Level Zero's structs, zeroed and tagged, as even its outputs must be. */
final class ZeStructs {
  private ZeStructs() {}

  static ByteBuffer of(int type, int size) {
    return Structs.of(size).putInt(ZeAbi.STYPE, type);
  }

  /** An extension to chain onto another struct. It is native, since that one points at it. */
  static Memory extension(int type, int size) {
    Memory struct = new Memory(size);
    struct.clear();
    struct.setInt(ZeAbi.STYPE, type);
    return struct;
  }

  static byte[] chained(int type, int size, Memory extension) {
    return Structs.bytes(of(type, size).putLong(ZeAbi.NEXT, Pointer.nativeValue(extension)));
  }
}
