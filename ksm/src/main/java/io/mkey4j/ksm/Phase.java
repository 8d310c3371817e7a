package io.mkey4j.ksm;

/** The steps of a registration, in order. */
public enum Phase {
  /** Bringing pages into memory in parallel. */
  FAULT,
  /** Making memory regions, which also faults in whatever is still absent. */
  PIN,
  /** Joining chunks under one key. */
  KEY
}
