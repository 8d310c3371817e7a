package io.mkey4j.ksm.internal.domain;

import io.mkey4j.ksm.internal.lifecycle.Counted;
import io.mkey4j.ksm.internal.lifecycle.Janitor;
import io.mkey4j.ksm.internal.spi.MemoryKind;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.internal.os.Errno;
import io.mkey4j.verbs.internal.os.Libc;
import io.mkey4j.verbs.internal.os.LibcAbi;
import io.mkey4j.verbs.internal.seam.Mr;
import io.mkey4j.verbs.internal.seam.Pd;
import io.mkey4j.verbs.internal.util.SystemFiles;
import io.mkey4j.verbs.internal.util.Text;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.BasicFileAttributes;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * A duplicate of the application's dma-buf descriptor, in which an address is an offset. Each
 * registration has a reference on it, since a derived key may need a region of its own much later.
 */
final class DmabufMemory extends Counted implements MemoryKind {
  private static final Path DESCRIPTORS = Path.of("/proc/self/fd");

  private final int given;
  private int own = -1;

  private DmabufMemory(int given) {
    this.given = given;
  }

  /** The caller closes the result. */
  static DmabufMemory open(int descriptor, long offset, long length) {
    DmabufMemory memory = new DmabufMemory(descriptor);
    try {
      memory.duplicate();
      memory.check(offset, length);
      return memory;
    } catch (Throwable e) {
      memory.close();
      throw e;
    }
  }

  @Override
  public Mr register(Pd pd, long offset, long length, long iova, int flags) {
    try {
      return pd.registerDmabuf(own, offset, length, iova, flags);
    } catch (RdmaException e) {
      // The kernel gives EINVAL for any other file (dma_buf_get).
      String subject =
          e.errno() == LibcAbi.EINVAL && isOtherFile()
              ? otherFile()
              : "the dma-buf of descriptor " + given + " was refused";
      throw Errno.explained(e, e.reason(), subject + ": " + e.getMessage());
    }
  }

  @Override
  public Runnable retain() {
    Runnable release = this::releaseAndClose;
    retain(1);
    return release;
  }

  /** Lets the last registration close the duplicate. Idempotent. */
  void close() {
    if (closeWhenUnreferenced()) {
      startClose();
    }
  }

  @Override
  public @Nullable Janitor janitor() {
    return null;
  }

  @Override
  protected void deallocate() {
    if (own >= 0) {
      Libc.close(own);
    }
  }

  private void duplicate() {
    try {
      own = Libc.duplicate(given, "descriptor " + given);
    } catch (RdmaException e) {
      throw e.errno() != LibcAbi.EBADF
          ? e
          : Errno.explained(
              e,
              RdmaException.Reason.BAD_ADDRESS,
              "descriptor %s is not open: keep a dma-buf open until the call that registers it returns"
                  .formatted(given));
    }
  }

  // A dma-buf has the size of its memory (dma_buf_getfile). Whether a regular file will do is left
  // to the device.
  private void check(long offset, long length) {
    BasicFileAttributes file;
    try {
      file = Files.readAttributes(DESCRIPTORS.resolve("" + own), BasicFileAttributes.class);
    } catch (IOException noProc) {
      // The kernel checks both too, but tells less.
      return;
    }
    if (!file.isRegularFile() && isOtherFile()) {
      throw new RdmaException(RdmaException.Reason.BAD_ADDRESS, otherFile());
    }
    if (offset + length > file.size()) {
      throw new RdmaException(
          RdmaException.Reason.BAD_ADDRESS,
          "descriptor %s has %s bytes, which is too short for %s at offset %s"
              .formatted(given, file.size(), length, offset));
    }
  }

  // Only a dma-buf names its exporter there (dma_buf_show_fdinfo).
  private boolean isOtherFile() {
    List<String> info = SystemFiles.lines(Path.of("/proc/self/fdinfo/" + own));
    return !info.isEmpty() && info.stream().noneMatch(line -> line.startsWith("exp_name:"));
  }

  private String otherFile() {
    String problem = "descriptor " + given + " is no dma-buf";
    try {
      return problem
          + ", but "
          + Text.oneLine(Files.readSymbolicLink(DESCRIPTORS.resolve("" + own)));
    } catch (IOException e) {
      return problem;
    }
  }
}
