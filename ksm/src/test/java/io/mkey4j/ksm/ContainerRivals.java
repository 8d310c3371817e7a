package io.mkey4j.ksm;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.mkey4j.ksm.internal.domain.Domain;
import io.mkey4j.ksm.internal.settings.SettingValues;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.internal.os.Libc;
import io.mkey4j.verbs.internal.os.LibcAbi;
import io.mkey4j.verbs.internal.seam.Pd;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.atomic.AtomicLong;
import java.util.stream.Stream;

/**
 * Memory that others take from a cgroup of 320 MiB, with a heap of 96. It runs in a process of its
 * own, since the kernel would kill it for a mistake. Its argument is the group.
 */
final class ContainerRivals {
  private static final int MIB = 1 << 20;

  private ContainerRivals() {}

  public static void main(String[] arguments) throws IOException {
    Files.writeString(Path.of(arguments[0], "cgroup.procs"), "" + ProcessHandle.current().pid());
    try (KeyDomain domain = KeyDomain.open(Settings.defaults())) {
      rivalGrowsThreeTimesAsFast(domain);
      directBuffersDoNotPassForHeap(domain);
    }
  }

  private static void rivalGrowsThreeTimesAsFast(KeyDomain plain) {
    long rival = Libc.mapAnonymous(512 * MIB);
    AtomicLong grown = new AtomicLong();
    try (KeyDomain domain =
        new Domain(
            Pd.of(plain.protectionDomain()),
            false,
            SettingValues.of(Settings.defaults()),
            (address, length, advice) -> {
              Libc.madvise(rival + grown.getAndAdd(3 * length), 3 * length, advice);
              return Libc.madvise(address, length, advice);
            })) {
      assertThatThrownBy(() -> domain.allocate(120 * MIB, Access.LOCAL_WRITE))
          .hasMessageContaining("memory.max");
      assertThat(grown).as("it fitted at first").hasPositiveValue();
      assertThat(domain.stats().pinnedBytes()).isZero();
    }
    Libc.munmap(rival, 512 * MIB);
  }

  private static void directBuffersDoNotPassForHeap(KeyDomain domain) {
    List<Object> kept = new ArrayList<>();
    long direct = Libc.mapAnonymous(140 * MIB);
    Libc.madvise(direct, 140 * MIB, LibcAbi.MADV_POPULATE_WRITE);
    BufferPool pool = domain.pool(Access.LOCAL_WRITE);
    assertThatThrownBy(() -> Stream.generate(() -> pool.take(MIB)).forEach(kept::add))
        .hasMessageContaining("memory.max");
    assertThat(kept).hasSizeGreaterThan(8);
    Stream.generate(() -> new byte[64 << 10]).limit(72 * 16).forEach(kept::add);
  }
}
