package io.mkey4j.ksm.internal.device;

import static java.util.Objects.requireNonNull;

import io.mkey4j.verbs.internal.os.Libc;
import io.mkey4j.verbs.internal.os.Mappings;
import io.mkey4j.verbs.internal.util.Ranges;
import io.mkey4j.verbs.internal.util.Text;
import java.io.IOException;
import java.nio.file.FileStore;
import java.nio.file.Files;
import java.nio.file.InvalidPathException;
import java.nio.file.Path;
import java.util.List;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/** Finds out why the kernel would not pin memory that is mapped. */
final class Unpinnable {
  private static final Set<String> IN_MEMORY = Set.of("tmpfs", "hugetlbfs");
  private static final String DELETED = " (deleted)";

  private static final String HUGETLB =
      "check the free huge pages in /proc/meminfo, and the cgroup's hugetlb limits";

  private Unpinnable() {}

  static String cause(long address, long length, boolean write) {
    for (Mappings.Mapping mapping : Mappings.overlapping(address, length).orElse(List.of())) {
      String cause = mapping.hasFile() ? causeIn(mapping, address + length, write) : null;
      if (cause != null) {
        return "the kernel would not pin the mapping of "
            + Text.oneLine(mapping.name())
            + ", "
            + cause;
      }
    }
    return "the range is mapped, but the kernel would not pin it, and its mappings do not show why."
        + " If it is a GPU's memory, register it through GpuBridge";
  }

  private static @Nullable String causeIn(Mappings.Mapping mapping, long end, boolean write) {
    boolean shared = mapping.protection().charAt(3) == 's';
    try {
      Path file = Path.of(mapping.name());
      if (mapping.name().startsWith("/anon_hugepage")) {
        return "which has hugetlb pages: " + HUGETLB;
      }
      boolean deleted = mapping.name().endsWith(DELETED);
      if (!deleted && !Files.isRegularFile(file)) {
        return "which is a device's memory";
      }
      long reach = mapping.offset() + Math.min(end, mapping.end()) - mapping.start();
      if (!deleted && reach > Ranges.roundUp(Files.size(file), Libc.pageSize())) {
        return "because the range goes past the end of its %s bytes".formatted(Files.size(file));
      }
      FileStore store = Files.getFileStore(deleted ? requireNonNull(file.getParent()) : file);
      if (store.getTotalSpace() > 0
          && store.getUsableSpace() < Libc.pageSize()
          && IN_MEMORY.contains(store.type())) {
        return "because its %s of %s bytes is full. Give it more space (Docker: --shm-size)"
            .formatted(store.type(), store.getTotalSpace());
      }
      if (store.type().equals("hugetlbfs") && (write || !shared)) {
        return "which is on hugetlbfs: " + HUGETLB;
      }
      if (shared && write && !deleted && !IN_MEMORY.contains(store.type())) {
        return "because a card may not write to a shared mapping of a file on %s: map it privately"
            .formatted(store.type());
      }
    } catch (IOException | InvalidPathException unknownFile) {
      // What the mapping itself shows may still explain it.
    }
    return shared && mapping.protection().charAt(1) != 'w'
        ? "which is shared and read-only, as Linux before 6.2 refuses: serve the file through"
            + " KeyDomain.files"
        : null;
  }
}
