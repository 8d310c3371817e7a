package io.mkey4j.gpu.internal.driver;

import static io.mkey4j.gpu.internal.driver.PosixAbi.*;

import com.sun.jna.Function;
import com.sun.jna.Native;
import com.sun.jna.NativeLibrary;
import io.mkey4j.verbs.internal.ffi.Structs;
import io.mkey4j.verbs.internal.os.Errno;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.file.Path;
import java.util.Map;

/** The loader and descriptor calls that the bindings need. JNA must have started. */
final class Posix {
  private Posix() {}

  /**
   * Loads a library for good, since a GPU runtime's threads outlive it, and privately, so that two
   * versions can share a process.
   */
  static NativeLibrary load(String name) {
    int flags = RTLD_LAZY | RTLD_LOCAL | RTLD_NODELETE;
    return NativeLibrary.getInstance(name, Map.of(com.sun.jna.Library.OPTION_OPEN_FLAGS, flags));
  }

  static boolean isLoaded(String name) {
    long handle = function("dlopen").invokeLong(new Object[] {name, RTLD_LAZY | RTLD_NOLOAD});
    if (handle != 0) {
      function("dlclose").invokeInt(new Object[] {handle});
    }
    return handle != 0;
  }

  /** The real path of the library that defines a function. */
  static Path fileOf(Function symbol) {
    ByteBuffer info = Structs.of(DL_INFO_SIZE);
    if (function("dladdr").invokeInt(new Object[] {symbol, Structs.bytes(info)}) == 0) {
      throw new IllegalStateException("no library holds " + symbol.getName());
    }
    Path file = Path.of(Structs.stringAt(info.getLong(DL_INFO_FILE)));
    try {
      return file.toRealPath();
    } catch (IOException replacedSinceLoading) {
      return file;
    }
  }

  static int duplicate(int fd) {
    int copy = function("fcntl").invokeInt(new Object[] {fd, F_DUPFD_CLOEXEC, 0});
    if (copy < 0) {
      int errno = Native.getLastError();
      throw Errno.failure("duplicating the driver's dma-buf descriptor", errno);
    }
    return copy;
  }

  /** The size of a dma-buf, or -1. */
  static long sizeOf(int fd) {
    Function lseek = function("lseek");
    long end = lseek.invokeLong(new Object[] {fd, 0L, SEEK_END});
    lseek.invokeLong(new Object[] {fd, 0L, SEEK_SET});
    return end;
  }

  // Before glibc 2.34 the loader's calls are in libdl, which the JVM links.
  private static Function function(String name) {
    return NativeLibrary.getProcess().getFunction(name);
  }
}
