package io.mkey4j.verbs.internal.os;

import io.mkey4j.verbs.internal.util.SystemFiles;
import java.nio.file.Path;
import java.util.Optional;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** The kernel's mode for transparent huge pages. */
public final class HugePageMode {
  private static final Path FILE = Path.of("/sys/kernel/mm/transparent_hugepage/enabled");
  private static final Pattern SELECTED = Pattern.compile("\\[(\\w+)]");

  private HugePageMode() {}

  /** {@code always}, {@code madvise} or {@code never}; empty if the kernel does not tell. */
  public static Optional<String> read() {
    Matcher mode = SELECTED.matcher(String.join(" ", SystemFiles.lines(FILE)));
    return mode.find() ? Optional.of(mode.group(1)) : Optional.empty();
  }
}
