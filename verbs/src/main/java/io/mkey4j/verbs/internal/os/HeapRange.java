package io.mkey4j.verbs.internal.os;

import com.sun.jna.Native;
import com.sun.jna.NativeLibrary;
import com.sun.jna.Pointer;
import java.util.HashMap;
import java.util.Map;
import java.util.Set;

/** The addresses that the JVM has reserved for its heap. */
public record HeapRange(long address, long length) {
  private static final HeapRange UNKNOWN = new HeapRange(0, 0);

  /**
   * No API has them, but HotSpot exports a table of its fields for debuggers (vmStructs.cpp). The
   * length is 0 for other JVMs, and for a heap that is not one range.
   */
  public static HeapRange find() {
    Libc.LIBRARY.require();
    try {
      Map<String, Long> fields = fields(Set.of("Universe", "CollectedHeap", "MemRegion"));
      long heap = word(field(fields, "Universe._collectedHeap"));
      long region = heap + field(fields, "CollectedHeap._reserved");
      long length = word(region + field(fields, "MemRegion._word_size")) * Native.POINTER_SIZE;
      long max = Runtime.getRuntime().maxMemory();
      return length >= max && length / 2 <= max
          ? new HeapRange(word(region + field(fields, "MemRegion._start")), length)
          : UNKNOWN;
    } catch (UnsatisfiedLinkError notHotSpot) {
      return UNKNOWN;
    }
  }

  /** The address of each static field of the types, and the offset of each other. */
  private static Map<String, Long> fields(Set<String> types) {
    long stride = exported("gHotSpotVMStructEntryArrayStride");
    long typeName = exported("gHotSpotVMStructEntryTypeNameOffset");
    long fieldName = exported("gHotSpotVMStructEntryFieldNameOffset");
    long isStatic = exported("gHotSpotVMStructEntryIsStaticOffset");
    long offset = exported("gHotSpotVMStructEntryOffsetOffset");
    long address = exported("gHotSpotVMStructEntryAddressOffset");
    Map<String, Long> fields = new HashMap<>();
    for (long at = exported("gHotSpotVMStructs"); word(at + typeName) != 0; at += stride) {
      Pointer entry = new Pointer(at);
      String type = entry.getPointer(typeName).getString(0);
      if (types.contains(type)) {
        fields.put(
            type + "." + entry.getPointer(fieldName).getString(0),
            entry.getLong(entry.getInt(isStatic) != 0 ? address : offset));
      }
    }
    return fields;
  }

  private static long field(Map<String, Long> fields, String name) {
    Long found = fields.get(name);
    if (found == null) {
      throw new UnsatisfiedLinkError(name);
    }
    return found;
  }

  private static long exported(String symbol) {
    return NativeLibrary.getProcess().getGlobalVariableAddress(symbol).getLong(0);
  }

  private static long word(long address) {
    return new Pointer(address).getLong(0);
  }
}
