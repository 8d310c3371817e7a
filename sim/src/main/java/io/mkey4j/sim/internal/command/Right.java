package io.mkey4j.sim.internal.command;

import io.mkey4j.verbs.internal.ibv.VerbsAbi;

/** What an access needs from the key that it names. The bits are those of verbs. */
public enum Right {
  // Verbs has no flag for it, but a key context has.
  LOCAL_READ(1 << 31),
  LOCAL_WRITE(VerbsAbi.ACCESS_LOCAL_WRITE),
  REMOTE_READ(VerbsAbi.ACCESS_REMOTE_READ),
  REMOTE_WRITE(VerbsAbi.ACCESS_REMOTE_WRITE),
  REMOTE_ATOMIC(VerbsAbi.ACCESS_REMOTE_ATOMIC);

  public final int bit;

  Right(int bit) {
    this.bit = bit;
  }

  /**
   * What it needs from that key's children. rdma-core writes remotely through a list of local-write
   * regions (test_mkey_sig_pipelining_good), and ibv_bind_mw(3) asks for no more. That a key from
   * CREATE_MKEY is the same is inferred.
   */
  public Right below() {
    return switch (this) {
      case REMOTE_READ -> LOCAL_READ;
      case REMOTE_WRITE -> LOCAL_WRITE;
      default -> this;
    };
  }

  public boolean in(int access) {
    return (access & bit) != 0;
  }
}
