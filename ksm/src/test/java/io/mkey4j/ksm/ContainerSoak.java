package io.mkey4j.ksm;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.Connection;
import java.io.IOException;
import java.io.RandomAccessFile;
import java.nio.ByteOrder;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.stream.Stream;

/**
 * Three domains in a small cgroup, through shortages that come and go. It runs in a process of its
 * own, since the kernel would kill it for a mistake. Its arguments are the group and a folder for
 * files.
 */
final class ContainerSoak {
  private static final int MIB = 1 << 20;
  private static final int FILE_SIZE = 4 * MIB;
  private static final int BLOCK = MIB / 2;
  // Together far more than the group may have.
  private static final int FILES = 40;
  private static final Access READ = Access.REMOTE_READ;

  private final Path group;
  private final List<Path> files = new ArrayList<>();
  // The last reads ahead, so its number of windows depends on a race, and is not compared.
  private final List<Host> hosts = Stream.of("yes", "yes", "no").map(Host::new).toList();

  /** One domain, with a connection to itself. */
  private static final class Host {
    final KeyDomain domain;
    final BufferPool pool;
    final OwnedMemory inbox;
    final Connection near;
    final Connection far;

    Host(String readWhole) {
      domain = KeyDomain.open(Settings.defaults().with("files.read_whole", readWhole));
      pool = domain.pool(READ);
      inbox = domain.allocate(Long.BYTES, Access.LOCAL_WRITE);
      near = Connection.open(domain.protectionDomain());
      far = Connection.open(domain.protectionDomain());
      near.connect(far.address());
      far.connect(near.address());
    }

    void check(Lease lease, long stamp) {
      near.read(1, lease.remote().slice(0, Long.BYTES), inbox, 0);
      near.await(Duration.ofMinutes(1)).get(0).check();
      assertThat(inbox.view().order(ByteOrder.BIG_ENDIAN).getLong()).isEqualTo(stamp);
    }
  }

  private ContainerSoak(Path group, Path folder) throws IOException {
    this.group = group;
    for (int index = 0; index < FILES; index++) {
      files.add(folder.resolve("soak" + index));
      try (RandomAccessFile file = new RandomAccessFile(files.get(index).toFile(), "rw")) {
        file.setLength(FILE_SIZE);
        for (int offset = 0; offset < FILE_SIZE; offset += BLOCK) {
          file.seek(offset);
          file.writeLong(stamp(index, offset));
        }
      }
    }
  }

  public static void main(String[] arguments) throws IOException {
    Path group = Path.of(arguments[0]);
    Files.writeString(group.resolve("cgroup.procs"), "" + ProcessHandle.current().pid());
    new ContainerSoak(group, Path.of(arguments[1])).run();
  }

  private void run() throws IOException {
    List<Long> usual = registrationsOfARound();
    for (int round = 0; round < 2; round++) {
      idleFilesBeyondTheLimit();
      assertThat(registrationsOfARound()).isEqualTo(usual);
      buffersUntilRefused(hosts.get(round));
      assertThat(registrationsOfARound()).isEqualTo(usual);
      noKeys();
      assertThat(registrationsOfARound()).isEqualTo(usual);
    }
  }

  /** From empty, each domain serves a file and some buffers. */
  private List<Long> registrationsOfARound() {
    List<Long> counts = new ArrayList<>();
    for (Host host : hosts) {
      host.pool.trim();
      host.domain.files().flush();
    }
    for (Host host : hosts) {
      long before = host.domain.stats().registrations();
      for (int offset = 0; offset < FILE_SIZE; offset += BLOCK) {
        serve(host, 0, offset, BLOCK);
      }
      Lease.closeAll(take(host, 4, new ArrayList<>()));
      counts.add(host.domain.stats().registrations() - before);
      host.pool.trim();
    }
    return counts.subList(0, 2);
  }

  private void idleFilesBeyondTheLimit() {
    for (int index = 0; index < FILES; index++) {
      serve(hosts.get(index % hosts.size()), index, 0, FILE_SIZE);
    }
    assertThat(hosts).anyMatch(host -> host.domain.files().stats().evictions() > 0);
  }

  private void buffersUntilRefused(Host greedy) {
    List<PooledBuffer> held = new ArrayList<>();
    assertThatThrownBy(() -> take(greedy, Integer.MAX_VALUE, held))
        .hasMessageContaining("memory.max");
    assertThat(held).hasSizeGreaterThan(16);
    assertThat(hosts).allMatch(host -> host.domain.files().stats().regions() == 0);
    // The heap still has its room.
    List<byte[]> heap = new ArrayList<>();
    while (heap.size() < 36) {
      heap.add(new byte[MIB]);
      Arrays.fill(heap.get(heap.size() - 1), (byte) 1);
    }
    for (int index = 0; index < held.size(); index += 8) {
      greedy.check(held.get(index), index);
    }
    Lease.closeAll(held);
  }

  private void noKeys() throws IOException {
    hosts.forEach(host -> host.domain.files().flush());
    Files.writeString(group.resolve("rdma.max"), "rxe0 hca_object=1");
    for (Host host : hosts) {
      assertThatThrownBy(() -> serve(host, 1, 0, BLOCK)).hasMessageContaining("hca_object=1");
      assertThatThrownBy(() -> host.pool.take(MIB)).hasMessageContaining("hca_object=1");
    }
    Files.writeString(group.resolve("rdma.max"), "rxe0 hca_object=max");
  }

  private List<PooledBuffer> take(Host host, int count, List<PooledBuffer> into) {
    while (into.size() < count) {
      PooledBuffer buffer = host.pool.take(MIB);
      buffer.view().order(ByteOrder.BIG_ENDIAN).putLong(into.size());
      into.add(buffer);
    }
    host.check(into.get(count - 1), count - 1);
    return into;
  }

  private void serve(Host host, int index, int offset, int length) {
    try (Lease block = host.domain.files().acquire(files.get(index), offset, length)) {
      host.check(block, stamp(index, offset));
    }
  }

  private static long stamp(int index, int offset) {
    return (long) (index + 1) << Integer.SIZE | offset;
  }
}
