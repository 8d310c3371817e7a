package io.mkey4j.mlx5.internal.devx;

import io.mkey4j.mlx5.internal.command.KeyLayout;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.internal.os.Libc;
import io.mkey4j.verbs.internal.seam.Mr;
import io.mkey4j.verbs.internal.seam.Pd;
import java.util.List;
import java.util.function.Consumer;

/** Eight registered bytes that hold nothing, for keys that must point somewhere. */
public final class ScratchRegion implements AutoCloseable {
  public static final int LENGTH = 8;

  private final long address;
  private final Mr mr;
  private final Consumer<Runnable> releaser;

  // Made beforehand, so that closing needs no memory.
  private final Runnable release = this::release;

  public ScratchRegion(Pd pd, Access access) {
    this(pd, access, Runnable::run);
  }

  /** {@code releaser} runs the release, and may keep one that is refused. */
  ScratchRegion(Pd pd, Access access, Consumer<Runnable> releaser) {
    this.releaser = releaser;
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

  /** Call it again only if it throws. */
  @Override
  public void close() {
    releaser.accept(release);
  }

  private void release() {
    mr.release();
    Libc.munmap(address, LENGTH);
  }
}
