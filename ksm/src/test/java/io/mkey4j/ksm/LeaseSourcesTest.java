package io.mkey4j.ksm;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;

import io.mkey4j.testkit.Mapping;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.Connection;
import io.mkey4j.verbs.RemoteKey;
import io.mkey4j.verbs.internal.os.Libc;
import java.io.IOException;
import java.io.RandomAccessFile;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.nio.file.StandardOpenOption;
import java.nio.file.attribute.FileTime;
import java.time.Duration;
import java.util.Arrays;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** What is particular to one source of leases. The module of the contract has what all promise. */
@Tag("contract")
@Tag("kernels")
class LeaseSourcesTest extends OnRig {
  private static final Access READ = Access.REMOTE_READ;

  @TempDir Path folder;
  private final KeyDomain domain = domain(PLAIN.with("pool.max_bytes", "2m"));

  @Test
  void aCacheLeaseOnAPooledBufferCannotWriteIntoItsNextOwner() {
    BufferPool pool = closing(domain.pool(Access.LOCAL_WRITE, READ));
    RemoteKey key;
    try (PooledBuffer first = pool.take(4096);
        Lease lease = domain.cache().acquire(first.view(), Access.REMOTE_WRITE)) {
      key = lease.remote();
      rig().peer().write(key.rkey(), key.iova(), new byte[] {1});
    }
    assertRefused(() -> rig().peer().write(key.rkey(), key.iova(), new byte[] {2}));
  }

  @Test
  void aClosedLeaseUnderARequestNoLongerVouchesForItsMemory() {
    Mapping memory = random(4096);
    OwnedMemory target = closing(domain.allocate(4096, Access.REMOTE_WRITE));
    Connection near = closing(Connection.open(domain.protectionDomain()));
    Connection far = closing(Connection.open(domain.protectionDomain()));
    near.connect(far.address());
    far.connect(near.address());
    try (Lease sent = domain.cache().acquire(memory.address(), 4096, READ)) {
      near.write(1, sent, 0, target.remote());
    }
    domain.cache().acquire(memory.address(), 4096, READ).close();
    assertThat(domain.cache().stats().hits()).isZero();
    near.await(Duration.ofSeconds(30)).get(0).check();
    assertThat(domain.stats().regions()).isEqualTo(1);
  }

  @Test
  void grantsOnALeaseGoBeforeTheOwnedMemoryUnderIt() {
    OwnedMemory memory = domain.allocate(MIB, READ);
    Lease lease = closing(domain.cache().acquire(memory.address(), 9, READ));
    Grant grant = lease.grant(READ);
    memory.close();
    assertThatIllegalStateException().isThrownBy(grant::rkey);
  }

  @Test
  void manySendsFromAPoolMakeOneRegionAndItsAddressesHit() {
    BufferPool pool = closing(domain.pool(RW));
    for (int send = 0; send < 2000; send++) {
      try (PooledBuffer buffer = pool.take(8 + send * 13);
          Lease byAddress = domain.cache().acquire(buffer.address(), buffer.length(), RW)) {
        assertThat(byAddress.lkey()).isEqualTo(buffer.lkey());
        if (send % 200 == 0) {
          write(buffer, buffer.length() - 1, (byte) 77);
          read(buffer, 0, 1);
          assertThat(buffer.view().get((int) buffer.length() - 1)).isEqualTo((byte) 77);
        }
      }
    }
    // Without KSM, each of the ten keys was a registration.
    assertThat(domain.stats().registrations()).isEqualTo(rig().hasKsm() ? 1 : 11);
  }

  @Test
  void aStoreThroughAMappingIsServed() throws IOException {
    Path file = Files.write(folder.resolve("index"), new byte[4096]);
    try (RandomAccessFile open = new RandomAccessFile(file.toFile(), "rw")) {
      ByteBuffer writer = open.getChannel().map(FileChannel.MapMode.READ_WRITE, 0, 4096);
      for (byte value : new byte[] {1, 2, 2, 3}) {
        writer.put(0, value);
        try (Lease block = domain.files().acquire(file, 0, 8)) {
          assertThat(read(block, 0, 1)).containsExactly(value);
        }
      }
    }
    assertThat(domain.files().stats().hits()).isPositive();
  }

  @Test
  void aFileThatChangesIsNeverServedStale() throws IOException {
    Path file = folder.resolve("log");
    for (byte round = 1; round < 10; round++) {
      // More than a page, so that an append needs a window of its own.
      byte[] content = new byte[Libc.pageSize() + 904];
      Arrays.fill(content, round);
      switch (round % 3) {
        case 0 ->
            Files.move(
                Files.write(folder.resolve("next"), content),
                file,
                StandardCopyOption.REPLACE_EXISTING);
        case 1 -> Files.write(file, content, StandardOpenOption.CREATE, StandardOpenOption.APPEND);
        default -> Files.write(file, content);
      }
      // The time of modification can be set back, as cp -p and rsync do.
      if (round > 6) {
        Files.setLastModifiedTime(file, FileTime.fromMillis(0));
      }
      try (Lease last = domain.files().acquire(file, Files.size(file) - 1, 1)) {
        assertThat(read(last, 0, 1)).containsExactly(round);
      }
    }
    assertThat(domain.files().stats().stale()).isEqualTo(8);
    assertThat(rig().liveRegions()).isEqualTo(1);
    assertThat(domain.stats().failures()).isEmpty();
  }
}
