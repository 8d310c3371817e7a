package io.mkey4j.verbs.internal.util;

import java.nio.file.Path;
import java.util.List;
import java.util.Optional;
import java.util.regex.Pattern;
import java.util.stream.Stream;

/** The limits of this process's control groups. Where none can be read, none is known. */
public final class Cgroup {

  private static final Pattern MEMBERSHIP = Pattern.compile("\\d+:[^:]*:/\\p{Print}*");

  private Cgroup() {}

  /**
   * The limit of the rdma controller on a device, such as {@code hca_object=64 in FILE}, if there
   * is one.
   *
   * @param resource {@code hca_object} or {@code hca_handle}
   */
  public static Optional<String> rdmaLimit(String device, String resource) {
    return groups(Path.of("/"), "rdma")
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

  /**
   * The folders of this process's group and its parents, in version 1 or 2. A container may show
   * only some, and its own group as the top.
   */
  static Stream<Path> groups(Path root, String controller) {
    return SystemFiles.lines(root.resolve("proc/self/cgroup")).stream()
        .filter(line -> line.contains(controller) || line.startsWith("0::"))
        .filter(line -> MEMBERSHIP.matcher(line).matches())
        .map(line -> line.split(":", 3))
        .filter(fields -> fields[1].isEmpty() || List.of(fields[1].split(",")).contains(controller))
        .flatMap(
            fields -> {
              Path top = root.resolve("sys/fs/cgroup").resolve(fields[1]);
              return Stream.iterate(
                  top.resolve(fields[2].substring(1)).normalize(),
                  group -> group != null && group.startsWith(top),
                  Path::getParent);
            });
  }
}
