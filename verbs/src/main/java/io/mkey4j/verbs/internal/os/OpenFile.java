package io.mkey4j.verbs.internal.os;

import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.nio.file.Path;
import java.util.Arrays;

/**
 * A regular file that is open for reading. What it says is of this descriptor, whatever the path
 * names by now.
 */
public final class OpenFile implements AutoCloseable {
  private static final int STEP = 64 << 10;

  private final Path path;
  private final int fd;

  /** Throws {@link UncheckedIOException} with the path. */
  public OpenFile(Path path) {
    // First, because opening a pipe or a device can block.
    FileVersion.of(path);
    this.path = path;
    this.fd = Libc.openForReading(path);
  }

  public Path path() {
    return path;
  }

  public FileVersion version() {
    return FileVersion.of(Path.of("/proc/self/fd/" + fd), path);
  }

  /** What its mappings are made of: huge pages on hugetlbfs. */
  public long pageSize() {
    ByteBuffer system = Libc.fileSystemOf(fd);
    return system.getLong(LibcAbi.STATFS_TYPE) == LibcAbi.HUGETLBFS_MAGIC
        ? system.getLong(LibcAbi.STATFS_BLOCK_SIZE)
        : Libc.pageSize();
  }

  /** Whether its pages are memory, and not a cache that the kernel could drop. */
  public boolean isInMemory() {
    long type = Libc.fileSystemOf(fd).getLong(LibcAbi.STATFS_TYPE);
    return type == LibcAbi.HUGETLBFS_MAGIC || type == LibcAbi.TMPFS_MAGIC;
  }

  /**
   * Whether every change of its bytes goes through the pages that a mapping has, or drops them.
   * That is not known of a network file system, nor of an overlay, which moves a file to another
   * layer.
   */
  public boolean isLocal() {
    long type = Libc.fileSystemOf(fd).getLong(LibcAbi.STATFS_TYPE);
    return type == LibcAbi.EXT4_SUPER_MAGIC
        || type == LibcAbi.XFS_SUPER_MAGIC
        || type == LibcAbi.BTRFS_SUPER_MAGIC
        || isInMemory();
  }

  /** Where the first hole from {@code offset} on starts; far beyond the end if none is known. */
  public long nextHole(long offset) {
    long hole = Libc.seek(fd, offset, LibcAbi.SEEK_HOLE);
    return hole < 0 ? Long.MAX_VALUE : hole;
  }

  /** Whole pages, either shared and read-only or private and writable. */
  public long map(long offset, long length, boolean shared) {
    // Linux before 6.2 pins for writing, and cannot force that on a read-only hugetlbfs mapping.
    return Libc.mmap(
        0,
        length,
        LibcAbi.PROT_READ | (shared ? 0 : LibcAbi.PROT_WRITE),
        shared ? LibcAbi.MAP_SHARED : LibcAbi.MAP_PRIVATE,
        fd,
        offset);
  }

  /** Whole pages, read-only, with the cache's pages brought in and entered in the page tables. */
  public long mapPopulated(long offset, long length) {
    return Libc.mmap(
        0,
        length,
        LibcAbi.PROT_READ,
        LibcAbi.MAP_PRIVATE | LibcAbi.MAP_NORESERVE | LibcAbi.MAP_POPULATE,
        fd,
        offset);
  }

  /** Whether {@code read} gives the bytes that lie at {@code address}. Neither side can fault. */
  public boolean matches(long offset, long length, long address) {
    byte[] stored = new byte[(int) Math.min(length, STEP)];
    byte[] mapped = new byte[stored.length];
    for (long done = 0; done < length; done += STEP) {
      int step = (int) Math.min(STEP, length - done);
      if (!Libc.readAt(fd, stored, step, offset + done)
          || !ProcessMemory.copy(address + done, mapped, 0, step, false)
          || !Arrays.equals(stored, 0, step, mapped, 0, step)) {
        return false;
      }
    }
    return true;
  }

  /** Call it once. */
  @Override
  public void close() {
    Libc.close(fd);
  }
}
