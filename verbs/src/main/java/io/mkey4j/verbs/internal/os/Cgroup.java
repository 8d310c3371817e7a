package io.mkey4j.verbs.internal.os;

import io.mkey4j.verbs.internal.util.SystemFiles;
import io.mkey4j.verbs.internal.util.Text;
import java.nio.file.Path;
import java.util.Optional;
import java.util.stream.Stream;

/**
 * The limits of this process's control groups, version 2. Where none can be read, none is known.
 */
public final class Cgroup {
  private static final Path ROOT = Path.of("/sys/fs/cgroup");

  private Cgroup() {}

  /** The least {@code memory.max} above this process. */
  public static long memoryLimit() {
    return groups()
        .flatMap(group -> SystemFiles.lines(group.resolve("memory.max")).stream())
        .filter(line -> line.matches("\\d{1,18}"))
        .mapToLong(Long::parseLong)
        .min()
        .orElse(Long.MAX_VALUE);
  }

  /**
   * The limit of the rdma controller on a device, such as {@code hca_object=64 in FILE}, if there
   * is one.
   *
   * @param resource {@code hca_object} or {@code hca_handle}
   */
  public static Optional<String> rdmaLimit(String device, String resource) {
    return groups()
        .map(group -> group.resolve("rdma.max"))
        .flatMap(
            file ->
                SystemFiles.lines(file).stream()
                    .filter(line -> line.startsWith(device + " "))
                    .flatMap(line -> Stream.of(line.split(" ")))
                    .filter(word -> word.matches(resource + "=\\d+"))
                    .map(word -> word + " in " + Text.oneLine(file)))
        .findFirst();
  }

  private static Stream<Path> groups() {
    return SystemFiles.lines(Path.of("/proc/self/cgroup")).stream()
        .filter(line -> line.matches("0::/\\p{Print}*"))
        .flatMap(
            line ->
                Stream.iterate(
                    ROOT.resolve(line.substring("0::/".length())).normalize(),
                    group -> group != null && group.startsWith(ROOT),
                    Path::getParent));
  }
}
