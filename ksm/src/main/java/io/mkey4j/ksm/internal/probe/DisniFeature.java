package io.mkey4j.ksm.internal.probe;

import io.mkey4j.ksm.Feature;
import io.mkey4j.ksm.internal.spi.FeatureResult;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.internal.ffi.Library;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Optional;

/** Looks for DiSNI without running any of it: a failed start would break its classes for good. */
final class DisniFeature {
  static final String NAME = "disni";

  private static final String CLASS = "com.ibm.disni.verbs.IbvPd";
  private static final String FILE = "libdisni.so";

  /** A binding with no functions. */
  private static final class Unbound {}

  private DisniFeature() {}

  static boolean builtIn() {
    return module().isPresent();
  }

  private static Optional<Module> module() {
    try {
      return Optional.of(
          Class.forName(CLASS, false, DisniFeature.class.getClassLoader()).getModule());
    } catch (ClassNotFoundException | LinkageError absent) {
      return Optional.empty();
    }
  }

  static Feature probe(Runnable needDevice) {
    Feature tried = FeatureResult.trying(NAME, DisniFeature::load, needDevice);
    Module disni = module().orElse(null);
    if (disni == null) {
      return new FeatureResult(
          NAME, false, tried.library(), Optional.of(CLASS + " is not on the class path"));
    }
    if (Object.class.getModule().isExported("sun.nio.ch", disni)) {
      return tried;
    }
    String flag =
        "DiSNI needs the JVM flag --add-exports=java.base/sun.nio.ch="
            + (disni.isNamed() ? disni.getName() : "ALL-UNNAMED");
    return new FeatureResult(
        NAME,
        true,
        tried.library(),
        Optional.of(tried.reason().map(reason -> reason + "; and ").orElse("") + flag));
  }

  // Not System.loadLibrary, which would tie the library to our class loader and not to DiSNI's.
  private static Path load() {
    for (String folder : System.getProperty("java.library.path", "").split(":", -1)) {
      Path file = Path.of(folder, FILE).toAbsolutePath();
      if (Files.exists(file)) {
        String remedy = "build it for this machine, and install librdmacm";
        return new Library(file.toString(), remedy, () -> Unbound.class).file();
      }
    }
    throw new RdmaException(
        RdmaException.Reason.UNAVAILABLE,
        FILE + " is not on java.library.path: build it from DiSNI's sources");
  }
}
