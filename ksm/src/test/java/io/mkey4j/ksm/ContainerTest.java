package io.mkey4j.ksm;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.mkey4j.testkit.ChildJvm;
import io.mkey4j.testkit.ProcessResult;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.RdmaException.Reason;
import io.mkey4j.verbs.internal.seam.Mr;
import io.mkey4j.verbs.internal.seam.Pd;
import io.mkey4j.verbs.internal.util.SystemFiles;
import java.io.IOException;
import java.io.RandomAccessFile;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/**
 * A real kernel's links, file systems and cgroups. Each test changes the guest, and puts it back.
 */
@Tag("softroce")
class ContainerTest extends InGuest {
  // Not where distributions mount it.
  private static final String GROUP = "/run/groups/limited";

  @Test
  void aDeviceWhoseLinkIsUpIsPreferredAndANamedOneWorksRegardless() {
    shell(
        "ip link add other type dummy && ip link set other up && rdma link add rxe1 type rxe netdev"
            + " other",
        "rdma link delete rxe1; ip link delete other");
    List<String> names = KeyDomain.probe().devices().stream().map(Probe.Device::name).toList();
    for (String down : names) {
      setLink(down, false);
      try (KeyDomain chosen = KeyDomain.open();
          KeyDomain named = KeyDomain.open(down + ":1")) {
        assertThat(chosen.protectionDomain().deviceName()).isNotEqualTo(down);
        named.allocate(4096, RW).close();
        assertThat(Features.probe(PLAIN.with("verbs.device", down + ":1")).rdma().usable())
            .isFalse();
      } finally {
        setLink(down, true);
      }
    }
    names.forEach(name -> setLink(name, false));
    try {
      assertThat(KeyDomain.probe().usable()).isFalse();
      assertThat(KeyDomain.probe().explain()).contains("the link of every port is down");
      KeyDomain.open().close();
    } finally {
      names.forEach(name -> setLink(name, true));
    }
    assertThat(failure(Reason.NO_SUCH_DEVICE, () -> KeyDomain.open("rxe0:2")))
        .hasMessageContaining("no port 2");
  }

  @Test
  void partsOfAHugetlbfsFileAreMappedAndLeaveNoMapping() {
    shell(
        "echo 12 >/proc/sys/vm/nr_hugepages && mkdir -p /run/huge && mount -t hugetlbfs none"
            + " /run/huge && fallocate -l 8M /run/huge/pool",
        "umount /run/huge");
    Path file = Path.of("/run/huge/pool");
    for (long[] part : new long[][] {{0, 8 * MIB}, {4096, 4096}, {MIB, 3 * MIB}}) {
      try (OwnedMemory memory =
          domain(PLAIN.with("files.immutable", "yes"))
              .map(file, part[0], part[1], Access.REMOTE_READ)) {
        assertThat(read(memory, part[1] - 1, 1)).containsExactly(0);
      }
    }
    assertThat(SystemFiles.lines(Path.of("/proc/self/maps")))
        .noneMatch(line -> line.endsWith("/run/huge/pool"));
  }

  @Test
  void aPoolTakesHugetlbPagesUntilThereAreNoneAndThenSaysSo() {
    shell("echo 2 >/proc/sys/vm/nr_hugepages", "echo 0 >/proc/sys/vm/nr_hugepages");
    KeyDomain domain = domain(PLAIN);
    BufferPool pool = domain.poolBuilder(RW).hugetlb(2 * MIB).build();
    Path free = Path.of("/sys/kernel/mm/hugepages/hugepages-2048kB/free_hugepages");

    List<PooledBuffer> buffers = new ArrayList<>(List.of(pool.take(2 * MIB), pool.take(100)));
    assertThat(SystemFiles.line(free)).isEqualTo("0");
    assertThat(domain.stats().fallbacks()).isEmpty();
    buffers.add(pool.take(2 * MIB));
    assertThat(domain.stats().fallbacks()).containsEntry("no_hugetlb", 1L);
    buffers.forEach(buffer -> assertThat(read(buffer, buffer.length() - 1, 1)).containsExactly(0));

    Lease.closeAll(buffers);
    pool.trim();
    assertThat(SystemFiles.line(free)).isEqualTo("2");
  }

  @Test
  void aPoolFallsBackWhenTheCgroupsHugetlbQuotaIsUsedUp() {
    shell("echo 4 >/proc/sys/vm/nr_hugepages", "echo 0 >/proc/sys/vm/nr_hugepages");
    enterGroup();
    write("hugetlb.2MB.max", "2M");
    KeyDomain domain = domain(PLAIN);
    BufferPool pool = domain.poolBuilder(RW).hugetlb(2 * MIB).build();
    closing(pool.take(2 * MIB));
    assertThat(domain.stats().fallbacks()).isEmpty();
    assertThat(read(closing(pool.take(2 * MIB)), 0, 1)).containsExactly(0);
    assertThat(domain.stats().fallbacks()).containsEntry("no_hugetlb", 1L);
    assertThat(domain.stats().failures()).isEmpty();
  }

  @Test
  void aCpusetThatHasOneNodeIsALimit() {
    enterGroup();
    write("cpuset.mems", "1");
    assertThat(failure(Reason.LIMIT, () -> domain(PLAIN).allocate(2 * GIB, RW)))
        .hasMessageContaining("nodes {1} of cpuset.mems");
  }

  @Test
  void theHeapKeepsItsRoomAndARivalThatGrowsMeanwhileIsSeen() throws IOException {
    makeGroup();
    write("memory.max", "320M");
    ProcessResult result =
        ChildJvm.of(ContainerRivals.class, GROUP).jvmOption("-Xms96m").jvmOption("-Xmx96m").run();
    assertThat(Files.readString(Path.of(GROUP, "memory.events"))).contains("oom_kill 0");
    assertThat(result.exitCode()).as(result.stderr()).isZero();
  }

  @Test
  void aFullTmpfsIsNamed() throws IOException {
    shell(
        "mkdir -p /run/small && mount -t tmpfs -o size=1m none /run/small", "umount -l /run/small");
    try (RandomAccessFile file = new RandomAccessFile("/run/small/pool", "rw")) {
      ByteBuffer shared = file.getChannel().map(FileChannel.MapMode.READ_WRITE, 0, 3 * MIB);
      assertThat(failure(Reason.BAD_ADDRESS, () -> domain(PLAIN).register(shared, RW)))
          .hasMessageContainingAll("/run/small/pool", "tmpfs of 1048576 bytes is full");
    }
  }

  @Test
  void theRdmaCgroupIsRelievedByEvictionAndNamedWhenItIsNot() {
    enterGroup();
    KeyDomain domain = domain(PLAIN.with("cache.policy", "manual"));
    long base = untouched(MIB).address();
    shell("echo rxe0 hca_handle=1 hca_object=9 >" + GROUP + "/rdma.max", "true");
    IntStream.range(0, 30).forEach(i -> domain.cache().acquire(base + i * 8192L, 64, RW).close());
    assertThat(domain.cache().stats().evictions()).isPositive();
    assertThat(
            failure(
                Reason.OUT_OF_KEYS,
                () -> IntStream.range(0, 30).forEach(i -> closing(domain.register(base, 64, RW)))))
        .hasMessageContainingAll("hca_object=9", GROUP);
    assertThat(failure(Reason.LIMIT, () -> KeyDomain.open("rxe0")))
        .hasMessageContaining("hca_handle=1");
  }

  @Test
  void atTheLimitsOnThreadsAndMemoryARegistrationWorksOrNamesTheLimit() {
    enterGroup();
    KeyDomain domain = domain(CHUNKED);
    long base = untouched(12 * MIB).address();
    try {
      write("memory.max", "1G");
      write("pids.max", "1");
      domain.register(base, 12 * MIB, RW).close();
      assertThat(failure(Reason.LIMIT, () -> domain.allocate(2 * GIB, RW)))
          .hasMessageContaining("memory.max");
    } finally {
      write("pids.max", "max");
    }
  }

  @Test
  void domainsInASmallContainerSurviveShortagesAndRecover() throws IOException {
    // The guest's temporary folder is memory, and the working folder has a page cache.
    Path folder = Files.createDirectories(Path.of("target", "container-soak"));
    closing(() -> run("rm -r " + folder));
    makeGroup();
    write("memory.max", "180M");
    ProcessResult result =
        ChildJvm.of(ContainerSoak.class, GROUP, folder.toString()).jvmOption("-Xmx64m").run();
    assertThat(Files.readString(Path.of(GROUP, "memory.events"))).contains("oom_kill 0");
    assertThat(result.exitCode()).as(result.stderr()).isZero();
  }

  @Test
  void aBlockOfASparseFileLeavesItsHolesAndFitsASmallerTmpfs() throws IOException {
    shell(
        "mkdir -p /run/sparse && mount -t tmpfs -o size=256k none /run/sparse && head -c 4096"
            + " /dev/urandom >/run/sparse/log && truncate -s 1M /run/sparse/log",
        "umount -l /run/sparse");
    Path file = Path.of("/run/sparse/log");
    try (Lease block = domain(PLAIN).files().acquire(file, 0, 4096)) {
      assertThat(read(block, 0, 4096)).isEqualTo(Arrays.copyOf(Files.readAllBytes(file), 4096));
    }
    assertThat(Files.getFileStore(file).getUnallocatedSpace()).isEqualTo(252 * KIB);
  }

  @Test
  void aDomainThatTheApplicationStillUsesClosesOnceItHasLetGo() {
    KeyDomain domain = KeyDomain.open();
    Pd pd = Pd.of(domain.protectionDomain());
    long address = untouched(MIB).address();
    Mr own = pd.register(address, 4096, address, 1);
    assertThatThrownBy(domain::close).hasMessageContaining("EBUSY");
    own.release();
    domain.close();
    assertThatIllegalStateException().isThrownBy(pd::ibvPd);
  }

  private void makeGroup() {
    shell(
        "mkdir -p /run/groups && mount -t cgroup2 none /run/groups && echo +rdma +pids +memory"
            + " +cpuset +hugetlb >/run/groups/cgroup.subtree_control && mkdir "
            + GROUP,
        "rmdir %s && umount /run/groups".formatted(GROUP));
  }

  private void enterGroup() {
    long pid = ProcessHandle.current().pid();
    makeGroup();
    shell(
        "echo %s >%s/cgroup.procs".formatted(pid, GROUP),
        "echo $$ >/run/groups/cgroup.procs && echo %s >/run/groups/cgroup.procs".formatted(pid));
  }

  private static void write(String file, String value) {
    try {
      Files.writeString(Path.of(GROUP, file), value);
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  private static void setLink(String device, boolean up) {
    run(
        "ip link set %s %s && until grep -q %s /sys/class/infiniband/%s/ports/1/state; do :; done"
            .formatted(
                device.equals("rxe0") ? "rdma0" : "other",
                up ? "up" : "down",
                up ? "ACTIVE" : "DOWN",
                device));
    if (up) {
      run("ip addr replace 192.0.2.1/24 dev rdma0");
    }
  }
}
