package io.mkey4j.cli.internal.selftest;

import io.mkey4j.cli.internal.device.TestMemory;

/** Looks at test memory, by offset, without the card. */
interface MemoryAccessor {
  byte[] get(long offset, int length);

  void put(long offset, byte[] bytes);

  static MemoryAccessor of(TestMemory memory) {
    return new MemoryAccessor() {
      @Override
      public byte[] get(long offset, int length) {
        return memory.get(memory.address() + offset, length);
      }

      @Override
      public void put(long offset, byte[] bytes) {
        memory.put(memory.address() + offset, bytes);
      }
    };
  }
}
