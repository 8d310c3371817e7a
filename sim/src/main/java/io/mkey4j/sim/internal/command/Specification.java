package io.mkey4j.sim.internal.command;

import io.mkey4j.verbs.internal.os.Libc;

/** What the builder chose. */
public record Specification(
    String name,
    int maxKeys,
    long maxMrSize,
    int maxListEntries,
    long memlock,
    boolean devx,
    boolean ksm,
    boolean atomics,
    boolean atomicKsm,
    boolean symmetricKeys,
    boolean exportedKeys,
    boolean forkProtectedHugePages,
    boolean faultPages,
    boolean onDemandPaging,
    boolean dmabuf,
    boolean relaxedOnly,
    HugePages hugePages,
    long maxMessageSize,
    boolean markMappings,
    boolean pooledKeys,
    boolean chosenIova,
    boolean rechecksReads,
    int numaNode) {
  /** A range of huge pages under fork protection; none if it is empty. */
  public record HugePages(long address, long length, long pageSize) {}

  /** The page at an address, as far as fork protection cannot split it. */
  public long forkPageAt(long address) {
    boolean inside = address >= hugePages.address && address - hugePages.address < hugePages.length;
    return inside ? hugePages.pageSize : forkProtectedHugePages ? 2 << 20 : Libc.pageSize();
  }
}
