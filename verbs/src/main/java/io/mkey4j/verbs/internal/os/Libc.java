package io.mkey4j.verbs.internal.os;

import static io.mkey4j.verbs.internal.os.LibcAbi.*;

import com.sun.jna.Native;
import com.sun.jna.Pointer;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.internal.ffi.Library;
import io.mkey4j.verbs.internal.ffi.Structs;
import io.mkey4j.verbs.internal.util.Ranges;
import io.mkey4j.verbs.internal.util.Text;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.URLDecoder;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.nio.file.FileSystems;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Instant;

/** The few libc calls that memory and descriptors need. */
public final class Libc {
  public static final Library LIBRARY = Library.libc(() -> C.class);

  private static int pageSize;

  private Libc() {}

  public static int pageSize() {
    if (pageSize == 0) {
      LIBRARY.require();
      pageSize = C.getpagesize();
    }
    return pageSize;
  }

  /** The size of a transparent huge page: what one page of 8-byte table entries maps. */
  public static long hugePageSize() {
    return (long) pageSize() * (pageSize() / Long.BYTES);
  }

  public static long mmap(
      long address, long length, int protection, int flags, int fd, long offset) {
    LIBRARY.require();
    long result = C.mmap(address, length, protection, flags, fd, offset);
    if (result == -1) {
      int errno = Native.getLastError();
      RdmaException failure = Errno.failure("mmap of " + length + " bytes", errno);
      throw errno != ENOMEM
          ? failure
          : Errno.explained(
              failure,
              failure.reason(),
              failure.getMessage()
                  + ": the kernel answers so at the limits ulimit -v, vm.max_map_count and"
                  + " vm.overcommit_memory, and when huge pages run out");
    }
    return result;
  }

  /** Fresh, untouched, private, writable memory. */
  public static long mapAnonymous(long length) {
    return mmap(0, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  }

  public static void munmap(long address, long length) {
    LIBRARY.require();
    if (C.munmap(address, length) != 0) {
      int errno = Native.getLastError();
      throw Errno.failure("munmap(0x%x, %s)".formatted(address, length), errno);
    }
  }

  /** Advises on the whole pages that hold the range. Returns 0 or the errno. */
  public static int madvise(long address, long length, int advice) {
    long start = Ranges.roundDown(address, pageSize());
    return C.madvise(start, address + length - start, advice) == 0 ? 0 : Native.getLastError();
  }

  /** Whether the page that holds {@code address} is mapped and in memory. */
  public static boolean isResident(long address) {
    byte[] state = new byte[1];
    return C.mincore(Ranges.roundDown(address, pageSize()), 1, state) == 0 && (state[0] & 1) != 0;
  }

  public static int openForReading(Path file) {
    LIBRARY.require();
    int fd = C.open(nameOf(file), O_RDONLY | O_CLOEXEC);
    if (fd < 0) {
      String errno = Errno.describe(Native.getLastError());
      throw new UncheckedIOException(
          new IOException("cannot open " + Text.oneLine(file) + ": " + errno));
    }
    return fd;
  }

  // A name is bytes, which toString cannot give back in every locale. The URI escapes each of them.
  private static byte[] nameOf(Path file) {
    if (!file.getFileSystem().equals(FileSystems.getDefault())) {
      throw new UncheckedIOException(
          new IOException(Text.oneLine(file) + " is not a file of the operating system"));
    }
    return (URLDecoder.decode(
                file.toUri().getRawPath().replace("+", "%2B"), StandardCharsets.ISO_8859_1)
            + "\0")
        .getBytes(StandardCharsets.ISO_8859_1);
  }

  /** The {@code struct statfs} of an open file; zeros if the kernel does not tell. */
  static ByteBuffer fileSystemOf(int fd) {
    ByteBuffer system = Structs.of(STATFS_SIZE);
    C.fstatfs(fd, Structs.bytes(system));
    return system;
  }

  static long seek(int fd, long offset, int whence) {
    return C.lseek(fd, offset, whence);
  }

  /** Fills the start of {@code bytes} from a file, and says whether that worked. */
  static boolean readAt(int fd, byte[] bytes, int length, long offset) {
    return C.pread(fd, bytes, length, offset) == length;
  }

  /** The bytes of a range's pages that are not in memory, up to any hole in its mappings. */
  public static long absentBytes(long address, long length) {
    byte[] states = new byte[(int) Math.min(length / pageSize() + 2, 1 << 16)];
    long absent = 0;
    long end = Ranges.roundUp(address + length, pageSize());
    for (long at = Ranges.roundDown(address, pageSize()); at < end; ) {
      int pages = (int) Math.min(states.length, (end - at) / pageSize());
      if (C.mincore(at, (long) pages * pageSize(), states) != 0) {
        break;
      }
      for (int page = 0; page < pages; page++) {
        absent += ~states[page] & 1;
      }
      at += (long) pages * pageSize();
    }
    return absent * pageSize();
  }

  /** The bytes of the whole pages that hold a range. */
  public static long pageBytes(long address, long length) {
    return Ranges.roundUp(address + length, pageSize()) - Ranges.roundDown(address, pageSize());
  }

  public static void close(int fd) {
    LIBRARY.require();
    C.close(fd);
  }

  /** A second descriptor for {@code what}, which the caller owns. */
  public static int duplicate(int fd, String what) {
    return duplicate(fd, what, 0);
  }

  /** The same, with a number from {@code lowest} up, or as near to that as the limit allows. */
  public static int duplicate(int fd, String what, int lowest) {
    LIBRARY.require();
    int copy = C.fcntl(fd, F_DUPFD_CLOEXEC, lowest);
    if (copy < 0 && lowest > 0) {
      return duplicate(fd, what, lowest * 7 / 8);
    }
    if (copy < 0) {
      int errno = Native.getLastError();
      throw Errno.failure("duplicating " + what, errno);
    }
    return copy;
  }

  /** Whether both are open, and are descriptors of one file. */
  public static boolean isSameFile(int fd, int other) {
    try {
      return Files.isSameFile(Path.of("/proc/self/fd/" + fd), Path.of("/proc/self/fd/" + other));
    } catch (IOException closed) {
      return false;
    }
  }

  /** A descriptor's position, or -1 if it has none. */
  public static long positionOf(int fd) {
    LIBRARY.require();
    return C.lseek(fd, 0, LibcAbi.SEEK_CUR);
  }

  /** The size of a file or dma-buf, or -1. It rewinds the descriptor. */
  public static long sizeOf(int fd) {
    LIBRARY.require();
    long end = C.lseek(fd, 0, SEEK_END);
    C.lseek(fd, 0, SEEK_SET);
    return end;
  }

  /** Fills {@code words} from a file, and says whether that worked. */
  static boolean readAt(int fd, long[] words, long offset) {
    long bytes = (long) words.length * Long.BYTES;
    return C.pread(fd, words, bytes, offset) == bytes;
  }

  /**
   * Fills an array from the kernel's generator, and says how many of its first words are done. It
   * waits only while the machine boots.
   */
  public static int fillRandom(long[] words) {
    LIBRARY.require();
    long bytes = C.getrandom(words, (long) words.length * Long.BYTES, 0);
    if (bytes < 0 && Native.getLastError() != SocketAbi.EINTR) {
      throw Errno.failure("getrandom", Native.getLastError());
    }
    return (int) (Math.max(0, bytes) / Long.BYTES);
  }

  /** The clock with which the kernel stamps files. It moves in ticks. */
  public static Instant fileClock() {
    LIBRARY.require();
    long[] time = new long[2];
    C.clock_gettime(CLOCK_REALTIME_COARSE, time);
    return Instant.ofEpochSecond(time[0], time[1]);
  }

  public static long memlockLimit() {
    LIBRARY.require();
    long[] limits = new long[2];
    return C.getrlimit(RLIMIT_MEMLOCK, limits) != 0 || limits[0] < 0
        ? Memlock.UNLIMITED
        : limits[0];
  }

  /** A view of mapped memory, which the caller keeps mapped while the view is in use. */
  public static ByteBuffer view(long address, int length) {
    LIBRARY.require();
    return new Pointer(address).getByteBuffer(0, length);
  }

  private static final class C {
    static native int getpagesize();

    static native int fstatfs(int fd, byte[] result);

    static native int open(byte[] path, int flags);

    static native int close(int fd);

    static native int clock_gettime(int clock, long[] time);

    static native long pread(int fd, long[] words, long bytes, long offset);

    static native long pread(int fd, byte[] bytes, long length, long offset);

    static native int fcntl(int fd, int command, long argument);

    static native long lseek(int fd, long offset, int whence);

    static native long mmap(
        long address, long length, int protection, int flags, int fd, long offset);

    static native int munmap(long address, long length);

    static native int madvise(long address, long length, int advice);

    static native int mincore(long address, long length, byte[] states);

    static native long getrandom(long[] words, long bytes, int flags);

    static native int getrlimit(int resource, long[] limits);
  }
}
