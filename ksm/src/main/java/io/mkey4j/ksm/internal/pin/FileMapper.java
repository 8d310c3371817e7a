package io.mkey4j.ksm.internal.pin;

import io.mkey4j.ksm.internal.device.Hca;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.internal.os.Errno;
import io.mkey4j.verbs.internal.os.Libc;
import io.mkey4j.verbs.internal.os.LibcAbi;
import io.mkey4j.verbs.internal.os.OpenFile;
import io.mkey4j.verbs.internal.util.Teardown;
import io.mkey4j.verbs.internal.util.Text;
import org.jspecify.annotations.Nullable;

/**
 * Maps part of a file so that it can be pinned: shared where that works, and otherwise as a private
 * copy. Linux before 6.2 forces a write fault even for reading, and FUSE may refuse to share.
 */
public final class FileMapper {
  /** Registers a mapping. If it throws, the mapping is released for it. */
  public interface Pin<T> {
    /**
     * Registers.
     *
     * @param whyCopied null for a shared mapping, for which {@code EFAULT} is no failure
     */
    T apply(OwnedMapping mapping, Pages pages, @Nullable String whyCopied);
  }

  private static final String UNPINNED =
      "the kernel would not pin a shared mapping of the file, as before Linux 6.2";
  private static final String UNSHARED = "its file system has no shared mappings";

  private final Hca hca;
  // Only a hint to try one page first, which is cheap if it fails.
  private volatile boolean lastWasUnpinned;

  public FileMapper(Hca hca) {
    this.hca = hca;
  }

  /** The part is within the file. Every {@link RdmaException} names the file. */
  public <T> T map(OpenFile file, long offset, long length, Pin<T> pin) {
    try {
      String whyCopied = UNPINNED;
      try {
        if (!lastWasUnpinned || pinsOnePage(file, offset)) {
          Pages pages = file.isInMemory() ? Pages.FOREIGN : Pages.PAGE_CACHE;
          T shared = pinned(OwnedMapping.map(file, offset, length, true), pages, null, pin);
          lastWasUnpinned = false;
          return shared;
        }
      } catch (RdmaException e) {
        if (e.errno() == LibcAbi.ENODEV) {
          whyCopied = UNSHARED;
        } else if (e.errno() == LibcAbi.EFAULT) {
          lastWasUnpinned = true;
        } else {
          throw e;
        }
      }
      OwnedMapping copy = OwnedMapping.map(file, offset, length, false);
      return pinned(
          copy, file.pageSize() > Libc.pageSize() ? Pages.UNLIMITED : Pages.NEW, whyCopied, pin);
    } catch (RdmaException e) {
      boolean unmappable = e.errno() == LibcAbi.ENODEV;
      throw Errno.explained(
          e,
          unmappable ? RdmaException.Reason.UNSUPPORTED : e.reason(),
          "cannot map %s%s: %s"
              .formatted(
                  Text.oneLine(file.path()),
                  unmappable ? ", whose file system has no mmap" : "",
                  e.getMessage()));
    }
  }

  private <T> T pinned(OwnedMapping mapping, Pages pages, @Nullable String whyCopied, Pin<T> pin) {
    try {
      return pin.apply(mapping, pages, whyCopied);
    } catch (Throwable e) {
      Teardown.undo(e, mapping::close);
      throw e;
    }
  }

  private boolean pinsOnePage(OpenFile file, long offset) {
    OwnedMapping page = OwnedMapping.map(file, offset, 1, true);
    try {
      hca.pd().register(page.address(), 1, page.address(), 0).release();
      return true;
    } catch (RdmaException e) {
      // A shortage says nothing, and the whole attempt will make room.
      return e.errno() != LibcAbi.EFAULT;
    } finally {
      page.close();
    }
  }
}
