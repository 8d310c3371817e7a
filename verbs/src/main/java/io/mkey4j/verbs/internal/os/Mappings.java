package io.mkey4j.verbs.internal.os;

import io.mkey4j.verbs.internal.util.SystemFiles;
import java.nio.file.Path;
import java.util.List;
import java.util.Optional;

/** What the process has mapped, for checks and for error messages. It is slow. */
public final class Mappings {
  private Mappings() {}

  /** Why the range cannot be read, or written if asked; empty if nothing is known against it. */
  public static Optional<String> problem(long address, long length, boolean write) {
    List<String> lines = SystemFiles.lines(Path.of("/proc/self/maps"));
    long next = address;
    for (String line : lines) {
      String[] fields = line.split("[- ]", 3);
      long end = Long.parseUnsignedLong(fields[1], 16);
      if (Long.compareUnsigned(end, next) <= 0) {
        continue;
      }
      if (Long.compareUnsigned(Long.parseUnsignedLong(fields[0], 16), next) > 0) {
        break;
      }
      String protection = fields[2].substring(0, 4);
      if (protection.charAt(0) != 'r') {
        return Optional.of(
            "0x%x is in a mapping that cannot be read (protection %s)".formatted(next, protection));
      }
      if (write && protection.charAt(1) != 'w') {
        return Optional.of(
            "0x%x is in a read-only mapping (protection %s), and write access was asked for"
                .formatted(next, protection));
      }
      if (Long.compareUnsigned(end, address + length) >= 0) {
        return Optional.empty();
      }
      next = end;
    }
    return lines.isEmpty() ? Optional.empty() : Optional.of("0x%x is not mapped".formatted(next));
  }
}
