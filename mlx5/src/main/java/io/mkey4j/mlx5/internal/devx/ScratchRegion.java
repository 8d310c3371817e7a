package io.mkey4j.mlx5.internal.devx;

import io.mkey4j.mlx5.internal.command.KeyLayout;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.internal.os.Libc;
import io.mkey4j.verbs.internal.seam.Mr;
import io.mkey4j.verbs.internal.seam.Pd;
import java.util.List;

/** Eight registered bytes that hold nothing, for keys that must point somewhere. */
public final class ScratchRegion implements AutoCloseable {
  public static final int LENGTH = 8;

  private final long address;
  private final Mr mr;

  public ScratchRegion(Pd pd, Access access) {
    address = Libc.mapAnonymous(LENGTH);
    try {
      mr = pd.register(address, LENGTH, address, access.verbsFlags());
    } catch (Throwable e) {
      Libc.munmap(address, LENGTH);
      throw e;
    }
  }

  public int lkey() {
    return mr.lkey();
  }

  /** A KSM window that shows the bytes at address 0. */
  public KeyLayout layout() {
    long size = KeyLayout.MAX_ENTRY_BYTES;
    return new KeyLayout(0, LENGTH, size, List.of(new KeyLayout.Entry(size, mr.lkey(), address)));
  }

  /** The same as a KLM list. */
  public KeyLayout list() {
    return new KeyLayout(0, LENGTH, 0, List.of(new KeyLayout.Entry(LENGTH, mr.lkey(), address)));
  }

  /** Call it once. */
  @Override
  public void close() {
    try {
      mr.release();
    } finally {
      Libc.munmap(address, LENGTH);
    }
  }
}
