package io.mkey4j.verbs.internal.util;

import java.io.FileInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.nio.charset.StandardCharsets;
import java.nio.file.Path;
import java.util.BitSet;
import java.util.List;
import java.util.regex.Pattern;

/** Reads procfs and sysfs, which a container may hide. */
public final class SystemFiles {
  private SystemFiles() {}

  /** The file's lines, or none if it cannot be read. */
  public static List<String> lines(Path file) {
    return text(file).lines().toList();
  }

  /** The first line, or none. */
  public static String line(Path file) {
    return text(file).lines().findFirst().orElse("");
  }

  /** The numbers of a list such as {@code 0-3,8}. */
  public static BitSet numbers(String list) {
    BitSet all = new BitSet();
    Pattern.compile("(\\d+)(?:-(\\d+))?")
        .matcher(list)
        .results()
        .forEach(
            run ->
                all.set(
                    Integer.parseInt(run.group(1)),
                    Integer.parseInt(run.group(run.group(2) == null ? 1 : 2)) + 1));
    return all;
  }

  /** A file in the sysfs that libibverbs reads. */
  public static Path sysfs(String... parts) {
    return Path.of(System.getenv().getOrDefault("SYSFS_PATH", "/sys"), parts);
  }

  /** The file's text, or none if it cannot be read. */
  static String text(Path file) {
    // This stream costs far less than a channel in code that seldom runs.
    try (InputStream in = new FileInputStream(file.toFile())) {
      // Mapped files may have names in any encoding.
      return new String(in.readAllBytes(), StandardCharsets.ISO_8859_1);
    } catch (IOException hidden) {
      return "";
    }
  }
}
