package io.mkey4j.ksm.internal.spi;

/** A range that a cache has registered. */
public interface CachedRange {
  long address();

  long length();

  /** What the memory was when it was registered. */
  MemoryKind memoryKind();
}
