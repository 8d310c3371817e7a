package io.mkey4j.ksm.internal.spi;

import io.mkey4j.ksm.Feature;
import java.nio.file.Path;
import java.util.Objects;
import java.util.Optional;
import java.util.function.Supplier;

/** The one implementation of {@link Feature}. */
public record FeatureResult(
    String name, boolean builtIn, Optional<Path> library, Optional<String> reason)
    implements Feature {
  /**
   * Tries a feature that is built in. Each step fails by throwing.
   *
   * @param load loads the library and gives its file
   * @param use runs only if the library loaded
   */
  public static Feature trying(String name, Supplier<Path> load, Runnable use) {
    Optional<Path> library = Optional.empty();
    try {
      library = Optional.of(load.get());
      use.run();
      return new FeatureResult(name, true, library, Optional.empty());
    } catch (RuntimeException | LinkageError e) {
      String reason = Objects.requireNonNullElse(e.getMessage(), e.toString());
      return new FeatureResult(name, true, library, Optional.of(reason));
    }
  }

  @Override
  public boolean loadable() {
    return library.isPresent();
  }

  @Override
  public boolean usable() {
    return reason.isEmpty();
  }
}
