package io.mkey4j.gpu.internal.driver;

import com.sun.jna.NativeLibrary;
import io.mkey4j.gpu.Vendor;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.internal.ffi.DynamicLoader;
import io.mkey4j.verbs.internal.ffi.Library;
import java.util.List;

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
    return DynamicLoader.fileOf(loaded.getFunction(binding(vendor).required().get(0))).toString();
  }

  /** Whether the process has loaded the library. This never loads it. */
  public static boolean inProcess(Vendor vendor, String library) {
    return Library.startJna() == null
        && names(binding(vendor), library).stream().anyMatch(DynamicLoader::isLoaded);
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
    Binding binding = binding(vendor);
    return Library.linkFirst(
        vendor.toString(), names(binding, library), binding.required(), binding.remedy());
  }
}
