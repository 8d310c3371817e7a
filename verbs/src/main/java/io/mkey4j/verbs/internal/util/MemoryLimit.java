package io.mkey4j.verbs.internal.util;

import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/**
 * A limit on memory that this process lives under.
 *
 * @param used by everything under the limit, without the page cache that the kernel can drop
 */
public record MemoryLimit(String name, long bytes, long used) {
  // No limit is "max" in version 2, and has 19 digits in version 1.
  private static final Pattern NUMBER = Pattern.compile(" *(\\d{1,18})\\b");

  /** The host's memory and each cgroup's limit, from procfs and sysfs under {@code root}. */
  public static List<MemoryLimit> read(Path root) {
    List<MemoryLimit> limits = new ArrayList<>();
    String host = SystemFiles.text(root.resolve("proc/meminfo"));
    long total = value(host, "MemTotal:", 0L) << 10;
    if (total > 0) {
      limits.add(
          new MemoryLimit(
              "the host's memory",
              total,
              total - (value(host, "MemAvailable:", total >> 10) << 10)));
    }
    Cgroup.groups(root, "memory")
        .forEach(
            group -> {
              // Above memory.high, a process whose pages cannot be reclaimed is all but stopped.
              for (String name : List.of("memory.max", "memory.high")) {
                addVersion2(group.resolve(name), limits);
              }
              addVersion1(group, limits);
            });
    return limits;
  }

  private static void addVersion2(Path file, List<MemoryLimit> limits) {
    long bytes = file.toFile().exists() ? number(file, Long.MAX_VALUE) : Long.MAX_VALUE;
    if (bytes != Long.MAX_VALUE) {
      String stat = SystemFiles.text(file.resolveSibling("memory.stat"));
      limits.add(
          new MemoryLimit(
              Text.oneLine(file),
              bytes,
              number(file.resolveSibling("memory.current"), 0)
                  - sum(stat, "active_file", "inactive_file", "slab_reclaimable")));
    }
  }

  private static void addVersion1(Path group, List<MemoryLimit> limits) {
    Path file = group.resolve("memory.limit_in_bytes");
    if (file.toFile().exists()) {
      String stat = SystemFiles.text(group.resolve("memory.stat"));
      // That figure also has the parents that a container hides.
      long bytes =
          Math.min(
              number(file, Long.MAX_VALUE),
              value(stat, "hierarchical_memory_limit", Long.MAX_VALUE));
      if (bytes != Long.MAX_VALUE) {
        limits.add(
            new MemoryLimit(
                Text.oneLine(file),
                bytes,
                number(group.resolve("memory.usage_in_bytes"), 0)
                    - sum(stat, "total_active_file", "total_inactive_file")));
      }
    }
  }

  private static long sum(String table, String... names) {
    long sum = 0;
    for (String name : names) {
      sum += value(table, name, 0);
    }
    return sum;
  }

  private static long number(Path file, long otherwise) {
    return numberAt(SystemFiles.text(file), 0, otherwise);
  }

  // Each large registration waits for this, so only the lines that matter are parsed.
  private static long value(String table, String name, long otherwise) {
    int at = ("\n" + table).indexOf("\n" + name + " ");
    return at < 0 ? otherwise : numberAt(table, at + name.length(), otherwise);
  }

  private static long numberAt(String text, int from, long otherwise) {
    Matcher number = NUMBER.matcher(text).region(from, text.length());
    return number.lookingAt() ? Long.parseLong(number.group(1)) : otherwise;
  }
}
