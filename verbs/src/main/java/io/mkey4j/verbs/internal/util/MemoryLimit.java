package io.mkey4j.verbs.internal.util;

import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.StringTokenizer;
import java.util.stream.Stream;

/**
 * A limit on memory that this process lives under.
 *
 * @param used by everything under the limit, without the page cache that the kernel can drop
 */
public record MemoryLimit(String name, long bytes, long used) {
  /** The host's memory and each cgroup's limit, from procfs and sysfs under {@code root}. */
  public static List<MemoryLimit> read(Path root) {
    List<MemoryLimit> limits = new ArrayList<>();
    Map<String, Long> host = table(root.resolve("proc/meminfo"));
    long total = host.getOrDefault("MemTotal:", 0L) << 10;
    if (total > 0) {
      limits.add(
          new MemoryLimit(
              "the host's memory",
              total,
              total - (host.getOrDefault("MemAvailable:", total >> 10) << 10)));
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
    long bytes = number(file, Long.MAX_VALUE);
    if (bytes != Long.MAX_VALUE) {
      Map<String, Long> stat = table(file.resolveSibling("memory.stat"));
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
    if (Files.exists(file)) {
      Map<String, Long> stat = table(group.resolve("memory.stat"));
      // That figure also has the parents that a container hides.
      long bytes =
          Math.min(
              number(file, Long.MAX_VALUE),
              stat.getOrDefault("hierarchical_memory_limit", Long.MAX_VALUE));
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

  private static long sum(Map<String, Long> table, String... names) {
    return Stream.of(names).mapToLong(name -> table.getOrDefault(name, 0L)).sum();
  }

  private static long number(Path file, long otherwise) {
    return SystemFiles.lines(file).stream()
        .filter(MemoryLimit::isNumber)
        .mapToLong(Long::parseLong)
        .findFirst()
        .orElse(otherwise);
  }

  private static Map<String, Long> table(Path file) {
    Map<String, Long> table = new HashMap<>();
    for (String line : SystemFiles.lines(file)) {
      StringTokenizer words = new StringTokenizer(line);
      if (words.countTokens() > 1) {
        String name = words.nextToken();
        String value = words.nextToken();
        if (isNumber(value)) {
          table.put(name, Long.parseLong(value));
        }
      }
    }
    return table;
  }

  // No limit is "max" in version 2, and has 19 digits in version 1.
  private static boolean isNumber(String text) {
    return !text.isEmpty() && text.length() < 19 && text.chars().allMatch(Character::isDigit);
  }
}
