package io.mkey4j.verbs.internal.util;

import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;

/** Reads procfs and sysfs, which a container may hide. */
public final class SystemFiles {
  private SystemFiles() {}

  /** The file's lines, or none if it cannot be read. */
  public static List<String> lines(Path file) {
    try {
      // Mapped files may have names in any encoding.
      return Files.readAllLines(file, StandardCharsets.ISO_8859_1);
    } catch (IOException hidden) {
      return List.of();
    }
  }
}
