package io.mkey4j.sim.internal;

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
    boolean dmabuf) {}
