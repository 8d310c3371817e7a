package io.mkey4j.verbs.internal.util;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.List;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/**
 * Reads a limit for each constraint of the kernel's OOM killer ({@code enum oom_constraint}): the
 * host, a memory cgroup, a cpuset and a memory policy. Safe across threads.
 */
public final class MemoryLimits {
  /**
   * The NUMA nodes that a memory policy confines new pages to. Do not change them.
   *
   * @param ofThread false if the policy is one mapping's, and so not the heap's
   */
  public record Binding(BitSet nodes, boolean ofThread) {
    public static final Binding NONE = new Binding(new BitSet(), true);
  }

  // No limit is "max" in version 2, and has 19 digits in version 1.
  private static final Pattern NUMBER = Pattern.compile(" *(\\d{1,18})\\b");
  private static final Pattern ALLOWED_NODES = Pattern.compile("Mems_allowed_list:\\s*(.*)");

  private final Path root;
  private final Cgroup cgroup;
  private final BitSet allNodes;
  private final Set<Path> readable = ConcurrentHashMap.newKeySet();

  /** procfs and sysfs are looked for under {@code root}. */
  public MemoryLimits(Path root) {
    this.root = root;
    this.cgroup = new Cgroup(root, "memory");
    this.allNodes =
        SystemFiles.numbers(SystemFiles.line(root.resolve("sys/devices/system/node/has_memory")));
  }

  /** Empty if there are none, or if a file that was readable is not now. */
  public List<MemoryLimit> read(Binding binding) {
    try {
      return readAll(binding);
    } catch (UncheckedIOException forNow) {
      return List.of();
    }
  }

  private String text(Path file) {
    String text = SystemFiles.text(file);
    if (!text.isEmpty()) {
      readable.add(file);
    } else if (readable.contains(file) && file.toFile().exists()) {
      throw new UncheckedIOException(new IOException("cannot read " + file));
    }
    return text;
  }

  private List<MemoryLimit> readAll(Binding binding) {
    List<MemoryLimit> limits = new ArrayList<>();
    String host = text(root.resolve("proc/meminfo"));
    long total = value(host, "MemTotal:", 0);
    if (total > 0) {
      long used = total - value(host, "MemAvailable:", total);
      limits.add(new MemoryLimit("the host's memory", total << 10, used << 10, true));
    }
    for (Path group : cgroup.groups()) {
      addVersion2(group.resolve("memory.max"), limits);
      // Above this, a process whose pages cannot be reclaimed is all but stopped.
      addVersion2(group.resolve("memory.high"), limits);
      addVersion1(group, host, limits);
    }
    if (allNodes.cardinality() > 1) {
      Matcher allowed = ALLOWED_NODES.matcher(text(root.resolve("proc/self/status")));
      if (allowed.find()) {
        addNodes(
            "cpuset.mems", new Binding(SystemFiles.numbers(allowed.group(1)), true), host, limits);
      }
      addNodes("the memory policy", binding, host, limits);
    }
    return limits;
  }

  private void addVersion2(Path file, List<MemoryLimit> limits) {
    long bytes = file.toFile().exists() ? number(file, Long.MAX_VALUE) : Long.MAX_VALUE;
    if (bytes != Long.MAX_VALUE) {
      String stat = text(file.resolveSibling("memory.stat"));
      long used =
          number(file.resolveSibling("memory.current"), 0)
              - sum(stat, "active_file", "inactive_file", "slab_reclaimable");
      limits.add(new MemoryLimit(Text.oneLine(file), bytes, used, true));
    }
  }

  private void addVersion1(Path group, String host, List<MemoryLimit> limits) {
    if (group.resolve("memory.limit_in_bytes").toFile().exists()) {
      // The kernel adds up every group below for this, so it is read once.
      String stat = text(group.resolve("memory.stat"));
      addCounter(group, "memory", "hierarchical_memory_limit", stat, host, limits);
      addCounter(group, "memory.memsw", "hierarchical_memsw_limit", stat, host, limits);
    }
  }

  private void addCounter(
      Path group,
      String counter,
      String withParents,
      String stat,
      String host,
      List<MemoryLimit> limits) {
    Path file = group.resolve(counter + ".limit_in_bytes");
    if (!file.toFile().exists()) {
      return;
    }
    // That figure also has the parents that a container hides.
    long bytes = Math.min(number(file, Long.MAX_VALUE), value(stat, withParents, Long.MAX_VALUE));
    if (bytes != Long.MAX_VALUE) {
      long usage = number(group.resolve(counter + ".usage_in_bytes"), 0);
      // Version 1 does not say which kernel memory is reclaimable. Page tables are not.
      long kernel = number(group.resolve("memory.kmem.usage_in_bytes"), 0) - usage / 256;
      long slab = Math.max(0, Math.min(kernel, value(host, "SReclaimable:", 0) << 10));
      long used = usage - slab - sum(stat, "total_active_file", "total_inactive_file");
      limits.add(new MemoryLimit(Text.oneLine(file), bytes, used, true));
    }
  }

  private void addNodes(String cause, Binding binding, String host, List<MemoryLimit> limits) {
    BitSet nodes = (BitSet) binding.nodes.clone();
    nodes.and(allNodes);
    if (nodes.isEmpty() || nodes.equals(allNodes)) {
      return;
    }
    long total = 0;
    // A node has no MemAvailable, so all that the kernel keeps back is taken to be on these.
    long available = Math.min(0, value(host, "MemAvailable:", 0) - reclaimableOrFree(host));
    for (int node : nodes.stream().toArray()) {
      String table =
          text(root.resolve("sys/devices/system/node/node" + node + "/meminfo"))
              .replace("Node " + node + " ", "");
      total += value(table, "MemTotal:", 0);
      available += reclaimableOrFree(table);
    }
    if (total > 0) {
      String name = "the memory of the NUMA nodes %s of %s".formatted(nodes, cause);
      limits.add(new MemoryLimit(name, total << 10, (total - available) << 10, binding.ofThread));
    }
  }

  private static long reclaimableOrFree(String table) {
    return sum(table, "MemFree:", "Active(file):", "Inactive(file):", "SReclaimable:");
  }

  private static long sum(String table, String... names) {
    long sum = 0;
    for (String name : names) {
      sum += value(table, name, 0);
    }
    return sum;
  }

  private long number(Path file, long otherwise) {
    return numberAt(text(file), 0, otherwise);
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
