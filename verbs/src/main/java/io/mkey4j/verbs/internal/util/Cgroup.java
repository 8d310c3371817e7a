package io.mkey4j.verbs.internal.util;

import java.nio.file.Files;
import java.nio.file.InvalidPathException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.TimeUnit;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Stream;

/** This process's groups under one controller, wherever they are mounted. Safe across threads. */
public final class Cgroup {
  private static final Pattern MEMBERSHIP = Pattern.compile("\\d+:[^:]*:/\\p{Print}*");
  private static final Pattern ESCAPE = Pattern.compile("\\\\([0-3][0-7]{2})");
  // A host with many containers has thousands of mounts.
  private static final long MAX_AGE_NANOS = TimeUnit.SECONDS.toNanos(10);

  private final Path root;
  private final String controller;
  private String membership = "";
  private long foundAt;
  private List<Path> groups = List.of();

  /** procfs, and the mounts that it names, are looked for under {@code root}. */
  Cgroup(Path root, String controller) {
    this.root = root;
    this.controller = controller;
  }

  /**
   * The limit of the rdma controller on a device, such as {@code hca_object=64 in FILE}, if there
   * is one.
   *
   * @param resource {@code hca_object} or {@code hca_handle}
   */
  public static Optional<String> rdmaLimit(String device, String resource) {
    return new Cgroup(Path.of("/"), "rdma")
        .groups().stream()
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
  synchronized List<Path> groups() {
    String now = SystemFiles.text(root.resolve("proc/self/cgroup"));
    boolean due = !now.equals(membership) || System.nanoTime() - foundAt > MAX_AGE_NANOS;
    List<String> mounts = due ? SystemFiles.lines(root.resolve("proc/self/mountinfo")) : List.of();
    // With no descriptor to spare, the groups that are known are the best guess.
    if (!now.isEmpty() && !mounts.isEmpty()) {
      groups =
          now.lines()
              .filter(line -> MEMBERSHIP.matcher(line).matches())
              .map(line -> line.split(":", 3))
              .filter(fields -> fields[1].isEmpty() || names(fields[1]))
              .flatMap(fields -> longestChain(mounts, fields[1].isEmpty(), fields[2]).stream())
              .toList();
      membership = now;
      foundAt = System.nanoTime();
    }
    return groups;
  }

  private List<Path> longestChain(List<String> mounts, boolean version2, String group) {
    return mounts.stream()
        .filter(line -> line.contains(version2 ? " - cgroup2 " : " - cgroup "))
        .map(line -> line.split(" "))
        .filter(fields -> version2 || names(fields[fields.length - 1]))
        .map(fields -> chain(unescaped(fields[3]), unescaped(fields[4]), group))
        .max(Comparator.comparingInt(List::size))
        .orElse(List.of());
  }

  // A mount shows one subtree, which need not hold our group, and another mount may cover it.
  private List<Path> chain(String subtree, String mountPoint, String group) {
    List<Path> chain = new ArrayList<>();
    try {
      Path top = root.resolve(mountPoint.substring(1));
      Path own = top.resolve(Path.of(subtree).relativize(Path.of(group))).normalize();
      for (Path at = own;
          at != null && at.startsWith(top) && Files.isDirectory(at);
          at = at.getParent()) {
        chain.add(at);
      }
    } catch (InvalidPathException notInThisLocale) {
      // Another mount may serve.
    }
    return chain;
  }

  private boolean names(String controllers) {
    return List.of(controllers.split(",")).contains(controller);
  }

  private static String unescaped(String field) {
    return ESCAPE
        .matcher(field)
        .replaceAll(
            octal ->
                Matcher.quoteReplacement(Character.toString(Integer.parseInt(octal.group(1), 8))));
  }
}
