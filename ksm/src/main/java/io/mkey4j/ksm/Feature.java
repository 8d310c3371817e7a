package io.mkey4j.ksm;

import java.nio.file.Path;
import java.util.Optional;

/**
 * What {@link Features#probe} found about one feature. Built in, loadable and usable are separate
 * facts: a machine can have a vendor's library and no GPU. Immutable.
 */
public interface Feature {
  /** One of {@link Features#names}. */
  String name();

  /** Whether the Java code that it needs is on the class path or the module path. */
  boolean builtIn();

  /** Whether its native library loaded. One that a setting turns off is not tried. */
  boolean loadable();

  /** Whether it is built in, loadable, and has a device to work on. */
  boolean usable();

  /** The file that was loaded; empty unless it is {@link #loadable}. */
  Optional<Path> library();

  /** What stands in the way; empty if it is {@link #usable}. */
  Optional<String> reason();
}
