package io.mkey4j.sim.internal;

import io.mkey4j.verbs.internal.ibv.VerbsAbi;

/** What an access needs from every key on its way. The bits are those of verbs. */
public enum Right {
  // Verbs has no flag for it, but a key context has.
  LOCAL_READ(1 << 31),
  LOCAL_WRITE(VerbsAbi.ACCESS_LOCAL_WRITE),
  REMOTE_READ(VerbsAbi.ACCESS_REMOTE_READ),
  REMOTE_WRITE(VerbsAbi.ACCESS_REMOTE_WRITE),
  REMOTE_ATOMIC(VerbsAbi.ACCESS_REMOTE_ATOMIC);

  final int bit;

  Right(int bit) {
    this.bit = bit;
  }

  boolean in(int access) {
    return (access & bit) != 0;
  }
}
