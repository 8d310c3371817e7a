package io.mkey4j.verbs.internal.ffi;

import static io.mkey4j.verbs.internal.ffi.LoaderAbi.*;

import com.sun.jna.Function;
import com.sun.jna.NativeLibrary;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.file.Path;
import java.util.Map;

/** The calls of {@code dlfcn.h}. JNA must have started. */
public final class DynamicLoader {
  private DynamicLoader() {}

  /**
   * Loads a library for good, since a GPU runtime's threads outlive it, and privately, so that two
   * versions can share a process.
   */
  public static NativeLibrary load(String name) {
    int flags = RTLD_LAZY | RTLD_LOCAL | RTLD_NODELETE;
    return NativeLibrary.getInstance(name, Map.of(com.sun.jna.Library.OPTION_OPEN_FLAGS, flags));
  }

  public static boolean isLoaded(String name) {
    long handle = function("dlopen").invokeLong(new Object[] {name, RTLD_LAZY | RTLD_NOLOAD});
    if (handle != 0) {
      function("dlclose").invokeInt(new Object[] {handle});
    }
    return handle != 0;
  }

  /** The real path of the library that defines a function. */
  public static Path fileOf(Function symbol) {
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

  // Before glibc 2.34 the loader's calls are in libdl, which the JVM links.
  private static Function function(String name) {
    return NativeLibrary.getProcess().getFunction(name);
  }
}
