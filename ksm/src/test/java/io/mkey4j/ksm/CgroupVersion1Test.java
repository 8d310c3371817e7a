package io.mkey4j.ksm;

import static org.assertj.core.api.Assertions.assertThat;

import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.internal.util.SystemFiles;
import java.io.File;
import java.nio.file.Path;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/**
 * The memory controller cannot leave a hierarchy that it has served, so this has a guest of its
 * own.
 */
@Tag("cgroup1")
class CgroupVersion1Test extends InGuest {
  private static final String GROUP = "/run/memory/limited";

  @Test
  void reclaimableKernelMemoryIsFreeAndEachLimitIsNamed() {
    KeyDomain domain = domain(PLAIN);
    long pid = ProcessHandle.current().pid();
    shell(
        "mkdir /run/memory && mount -t cgroup -o memory none /run/memory && mkdir %1$s && echo 240M >%1$s/memory.limit_in_bytes && echo %2$s >%1$s/cgroup.procs"
            .formatted(GROUP, pid),
        "echo %s >/run/memory/cgroup.procs".formatted(pid));
    assertThat(failure(RdmaException.Reason.LIMIT, () -> domain.allocate(160 * MIB, RW)))
        .hasMessageContaining(GROUP + "/memory.limit_in_bytes");

    // Each name that does not exist leaves a dentry.
    String tail = "x".repeat(235);
    IntStream.range(0, 100_000)
        .forEach(i -> assertThat(new File("/sys/" + i + tail).exists()).isFalse());
    assertThat(Long.parseLong(SystemFiles.line(Path.of(GROUP, "memory.kmem.usage_in_bytes"))))
        .isGreaterThan(60L * MIB);
    domain.allocate(56 * MIB, RW).close();
  }
}
