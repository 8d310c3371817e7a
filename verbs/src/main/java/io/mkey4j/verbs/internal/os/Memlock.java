package io.mkey4j.verbs.internal.os;

import io.mkey4j.verbs.internal.util.SystemFiles;
import java.nio.file.Path;
import java.util.List;

/**
 * A process's standing against {@code RLIMIT_MEMLOCK}.
 *
 * @param limit bytes, or {@link #UNLIMITED}
 * @param exempt whether the process has {@code CAP_IPC_LOCK}
 * @param pinned bytes already charged
 */
public record Memlock(long limit, boolean exempt, long pinned) {
  public static final long UNLIMITED = Long.MAX_VALUE;

  /** Whether the limit can refuse a registration at all. */
  public boolean applies() {
    return !exempt && limit != UNLIMITED;
  }

  public static Memlock ofThisProcess() {
    List<String> status = SystemFiles.lines(Path.of("/proc/self/status"));
    long capabilities = Long.parseUnsignedLong(field(status, "CapEff:"), 16);
    // The kernel honours the capability only in the first user namespace.
    boolean exempt = (capabilities >>> LibcAbi.CAP_IPC_LOCK & 1) != 0 && !inUserNamespace();
    return new Memlock(Libc.memlockLimit(), exempt, Long.parseLong(field(status, "VmPin:")) << 10);
  }

  private static boolean inUserNamespace() {
    return SystemFiles.lines(Path.of("/proc/self/uid_map")).stream()
        .anyMatch(line -> !line.matches("\\s*0\\s+0\\s+4294967295"));
  }

  private static String field(List<String> status, String name) {
    return status.stream()
        .filter(line -> line.startsWith(name))
        .map(line -> line.split("\\s+", -1)[1])
        .findFirst()
        .orElse("0");
  }

  @Override
  public String toString() {
    return (limit == UNLIMITED ? "unlimited" : limit + " bytes")
        + (exempt ? ", lifted by CAP_IPC_LOCK" : "");
  }
}
