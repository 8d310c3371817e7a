package io.mkey4j.verbs.internal.os;

import io.mkey4j.verbs.internal.util.SystemFiles;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.regex.Pattern;
import java.util.stream.Stream;

/** What the process has mapped, for checks and for error messages. It is slow. */
public final class Mappings {
  /**
   * One mapping.
   *
   * @param protection such as {@code rw-p}
   */
  public record Mapping(
      long start, long end, String protection, long offset, boolean hasFile, String name) {
    public boolean isPrivateAnonymous() {
      return protection.charAt(3) == 'p' && !hasFile;
    }

    public boolean isPrivateWritable() {
      return protection.charAt(1) == 'w' && protection.charAt(3) == 'p';
    }
  }

  private static final Pattern LINE =
      Pattern.compile("\\p{XDigit}{1,16}-\\p{XDigit}{1,16} \\S{4} \\S+ \\S+ \\d");

  private Mappings() {}

  /** The mappings that overlap the range, in address order; empty if procfs is hidden. */
  public static Optional<List<Mapping>> overlapping(long address, long length) {
    try (Stream<String> lines =
        Files.lines(Path.of("/proc/self/maps"), StandardCharsets.ISO_8859_1)) {
      return Optional.of(
          lines
              // A mapped file may have a carriage return in its name.
              .filter(line -> LINE.matcher(line).lookingAt())
              .map(Mappings::parse)
              .dropWhile(each -> Long.compareUnsigned(each.end, address) <= 0)
              .takeWhile(each -> Long.compareUnsigned(each.start, address + length) < 0)
              .toList());
    } catch (IOException | UncheckedIOException hidden) {
      return Optional.empty();
    }
  }

  /** How many mappings the process has; 0 if procfs is hidden. */
  public static long count() {
    try (Stream<String> lines =
        Files.lines(Path.of("/proc/self/maps"), StandardCharsets.ISO_8859_1)) {
      return lines.count();
    } catch (IOException | UncheckedIOException hidden) {
      return 0;
    }
  }

  /** {@code vm.max_map_count}, or Linux's default. */
  public static long limit() {
    return SystemFiles.lines(Path.of("/proc/sys/vm/max_map_count")).stream()
        .mapToLong(Long::parseLong)
        .findFirst()
        .orElse(65_530);
  }

  /** The largest page of hugetlbfs in the range, or else the size of a small page. */
  public static long largestPage(long address, long length) {
    // Writing smaps walks every page table, and memory with no file cannot be hugetlbfs.
    if (overlapping(address, length).orElse(List.of()).stream().noneMatch(Mapping::hasFile)) {
      return Libc.pageSize();
    }
    return details(address, length, "KernelPageSize").stream()
        .mapToLong(size -> Long.parseLong(size.replace("kB", "").strip()) << 10)
        .max()
        .orElse(Libc.pageSize());
  }

  /** A field of {@code smaps}, for each mapping that overlaps the range. It is very slow. */
  public static List<String> details(long address, long length, String field) {
    List<String> values = new ArrayList<>();
    boolean inside = false;
    for (String line : SystemFiles.lines(Path.of("/proc/self/smaps"))) {
      if (LINE.matcher(line).lookingAt()) {
        Mapping mapping = parse(line);
        inside =
            Long.compareUnsigned(mapping.start, address + length) < 0
                && Long.compareUnsigned(mapping.end, address) > 0;
      } else if (inside && line.startsWith(field + ":")) {
        values.add(line.substring(field.length() + 1));
      }
    }
    return values;
  }

  /** Why the range cannot be read, or written if asked; empty if nothing is known against it. */
  public static Optional<String> problem(long address, long length, boolean write) {
    return overlapping(address, length)
        .flatMap(mappings -> problem(mappings, address, length, write));
  }

  private static Optional<String> problem(
      List<Mapping> mappings, long address, long length, boolean write) {
    long next = address;
    for (Mapping mapping : mappings) {
      if (Long.compareUnsigned(mapping.start, next) > 0) {
        break;
      }
      String protection = mapping.protection;
      if (protection.charAt(0) != 'r') {
        return Optional.of(
            "0x%x is in a mapping that cannot be read (protection %s)".formatted(next, protection));
      }
      if (write && protection.charAt(1) != 'w') {
        return Optional.of(
            "0x%x is in a read-only mapping (protection %s), and write access was asked for"
                .formatted(next, protection));
      }
      if (Long.compareUnsigned(mapping.end, address + length) >= 0) {
        return Optional.empty();
      }
      next = mapping.end;
    }
    return Optional.of("0x%x is not mapped".formatted(next));
  }

  // The fields are the range, protection, offset, device, inode and name.
  private static Mapping parse(String line) {
    String[] fields = line.split(" ", 6);
    String[] range = fields[0].split("-", 2);
    return new Mapping(
        Long.parseUnsignedLong(range[0], 16),
        Long.parseUnsignedLong(range[1], 16),
        fields[1],
        Long.parseUnsignedLong(fields[2], 16),
        !fields[4].equals("0"),
        fields.length > 5 ? fields[5].strip() : "");
  }
}
