package io.mkey4j.gpu.internal.driver;

import com.sun.jna.NativeLibrary;
import io.mkey4j.gpu.Vendor;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.RdmaException.Reason;
import io.mkey4j.verbs.internal.ffi.Library;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.Collectors;

/**
 * Loads the vendors' libraries. Everywhere here {@code library} is a path or a soname; if empty it
 * means the vendor's sonames, preferring one that the process has already loaded.
 */
public final class Drivers {
  private Drivers() {}

  /**
   * Loads and initialises a library.
   *
   * @param asyncCopies whether copies run on a private stream
   * @throws RdmaException with {@code UNAVAILABLE} if JNA, the library, a required symbol or any
   *     device is missing
   */
  public static Driver open(Vendor vendor, String library, boolean asyncCopies) {
    NativeLibrary loaded = link(vendor, library);
    return switch (vendor) {
      case CUDA -> new CudaDriver(loaded, asyncCopies);
      case HIP -> new HipDriver(loaded, asyncCopies);
      case ZE -> new ZeDriver(loaded, asyncCopies);
    };
  }

  /**
   * Loads a library without initialising it, and returns its file's real path.
   *
   * @throws RdmaException with {@code UNAVAILABLE} if JNA, the library or a required symbol is
   *     missing
   */
  public static String load(Vendor vendor, String library) {
    NativeLibrary loaded = link(vendor, library);
    return Posix.fileOf(loaded.getFunction(binding(vendor).required().get(0))).toString();
  }

  /** Whether the process has loaded the library. This never loads it. */
  public static boolean inProcess(Vendor vendor, String library) {
    return Library.startJna() == null
        && names(binding(vendor), library).stream().anyMatch(Posix::isLoaded);
  }

  private static Binding binding(Vendor vendor) {
    return switch (vendor) {
      case CUDA -> CudaDriver.BINDING;
      case HIP -> HipDriver.BINDING;
      case ZE -> ZeDriver.BINDING;
    };
  }

  private static List<String> names(Binding binding, String library) {
    return library.isEmpty() ? binding.sonames() : List.of(library);
  }

  private static NativeLibrary link(Vendor vendor, String library) {
    String jna = Library.startJna();
    if (jna != null) {
      throw new RdmaException(Reason.UNAVAILABLE, jna);
    }
    Binding binding = binding(vendor);
    List<String> names = names(binding, library);
    // Only the runtime that made an application's pointers knows them.
    List<String> present = names.stream().filter(Posix::isLoaded).toList();
    List<String> problems = new ArrayList<>();
    for (String name : present.isEmpty() ? names : present) {
      try {
        NativeLibrary loaded = Posix.load(name);
        List<String> missing =
            binding.required().stream().filter(s -> Calls.lookUp(loaded, s).isEmpty()).toList();
        if (missing.isEmpty()) {
          return loaded;
        }
        problems.add(name + " lacks " + String.join(", ", missing));
      } catch (LinkageError | IllegalArgumentException e) {
        problems.add(
            String.valueOf(e.getMessage()).lines().limit(2).collect(Collectors.joining(" ")));
      }
    }
    throw new RdmaException(
        Reason.UNAVAILABLE,
        "%s is unavailable (%s): %s"
            .formatted(vendor, String.join("; ", problems), binding.remedy()));
  }
}
