package io.mkey4j.ksm;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;

import io.mkey4j.testkit.Mapping;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.MemoryKey;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.RemoteKey;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.nio.file.StandardOpenOption;
import java.util.Arrays;
import java.util.List;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** What every kind of lease promises, with bytes that move through its keys. */
@Tag("contract")
class LeaseContractTest extends OnRig {
  private static final byte[] CONTENT = "the bytes of one block".getBytes(StandardCharsets.UTF_8);
  private static final Access READ = Access.REMOTE_READ;

  @TempDir Path folder;

  private final KeyDomain domain = domain(PLAIN.with("pool.max_bytes", "2m"));

  @ParameterizedTest
  @ValueSource(strings = {"pool", "shared", "file", "unknown", "attached", "owned"})
  void aGrantReachesExactlyTheLeaseAndClosesWithIt(String kind) throws IOException {
    Lease lease = lease(kind);
    assertThat(read(lease, 0, CONTENT.length)).isEqualTo(CONTENT);
    assertThatIllegalArgumentException().isThrownBy(() -> lease.grant(RW));
    Grant grant = lease.grant(READ);
    RemoteKey key = grant.remote();
    assertThat(read(grant, 0, CONTENT.length)).isEqualTo(CONTENT);
    assertThat(read(lease.grant(4, 5, READ), 0, 5))
        .isEqualTo("bytes".getBytes(StandardCharsets.UTF_8));
    assertRefused(() -> read(grant, -1, 1));
    assertRefused(() -> read(grant, CONTENT.length, 1));
    lease.close();
    assertRefused(() -> rig().peer().read(key.rkey(), key.iova(), 1));
    assertThatIllegalStateException().isThrownBy(grant::rkey);
    assertThatIllegalStateException().isThrownBy(() -> lease.grant(READ));
  }

  @ParameterizedTest
  @ValueSource(strings = {"pool", "shared"})
  void leasesArePiecesOfAGatheredKeyWhichClosesWithAnyOfThem(String kind) throws IOException {
    Lease pooled = closing(lease(kind));
    List<Piece> pieces =
        List.of(
            Piece.of(pooled, 0, 4),
            Piece.of(closing(domain.pool(READ)).take(0)),
            Piece.of(closing(lease("file")), 17, 5),
            Piece.of(closing(lease("attached")), 3, 6));
    if (!rig().hasKsm()) {
      failure(RdmaException.Reason.UNSUPPORTED, () -> domain.gather(pieces, READ, 0));
      return;
    }
    assertThatIllegalArgumentException().isThrownBy(() -> domain(PLAIN).gather(pieces, READ, 0));
    Grant gathered = domain.gather(pieces, READ, 0);
    assertThat(new String(read(gathered, 0, 15), StandardCharsets.UTF_8))
        .isEqualTo("the block bytes");
    pooled.close();
    assertThatIllegalStateException().isThrownBy(gathered::rkey);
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
  void anEmptyLeasePinsNothingAndItsKeysSurviveEncoding() throws IOException {
    Path file = Files.write(folder.resolve("empty"), new byte[0]);
    PooledBuffer buffer = closing(domain.pool(READ)).take(0);
    assertThat(buffer.view().capacity()).isZero();
    for (Lease empty : List.of(buffer, domain.files().acquire(file, 0, 0))) {
      Grant grant = empty.grant(READ);
      for (MemoryKey key :
          List.of(empty, grant, closing(domain.gather(List.of(Piece.of(empty)), READ, 0)))) {
        assertThat(RemoteKey.decode(key.remote().encode())).isEqualTo(RemoteKey.empty(READ));
      }
      empty.close();
      assertThatIllegalStateException().isThrownBy(grant::rkey);
    }
    assertThat(rig().liveRegions()).isZero();
  }

  @Test
  void manySendsFromAPoolMakeOneRegionAndItsAddressesHit() {
    BufferPool pool = closing(domain.pool(RW));
    for (int send = 0; send < 2000; send++) {
      try (PooledBuffer buffer = pool.take(8 + send * 13);
          Lease byAddress = domain.cache().acquire(buffer.address(), buffer.length(), RW)) {
        assertThat(byAddress.rkey()).isEqualTo(buffer.rkey());
        if (send % 200 == 0) {
          write(buffer, buffer.length() - 1, (byte) 77);
          read(buffer, 0, 1);
          assertThat(buffer.view().get((int) buffer.length() - 1)).isEqualTo((byte) 77);
        }
      }
    }
    assertThat(domain.stats().registrations()).isEqualTo(1);
  }

  @Test
  void aFileThatChangesIsNeverServedStale() throws IOException {
    Path file = folder.resolve("log");
    for (byte round = 1; round < 10; round++) {
      byte[] content = new byte[5000];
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
      Files.setLastModifiedTime(file, java.nio.file.attribute.FileTime.fromMillis(0));
      try (Lease last = domain.files().acquire(file, Files.size(file) - 1, 1)) {
        assertThat(read(last, 0, 1)).containsExactly(round);
      }
    }
    assertThat(domain.files().stats().stale()).isEqualTo(8);
    assertThat(rig().liveRegions()).isEqualTo(1);
    assertThat(domain.stats().failures()).isEmpty();
  }

  private Lease lease(String kind) throws IOException {
    long length = CONTENT.length;
    Mapping memory = untouched(MIB);
    memory.put(100, CONTENT);
    switch (kind) {
      case "pool" -> {
        BufferPool pool = closing(domain.pool(READ));
        closing(pool.take(1));
        PooledBuffer buffer = pool.take(length);
        buffer.view().put(CONTENT);
        return buffer;
      }
      case "shared" -> {
        SharedBuffer shared = SharedBuffer.take(closing(domain.pool(READ)), 200);
        shared.buffer().view().put(100, CONTENT);
        Lease lease = shared.lease(100, length);
        shared.release();
        shared.release();
        return lease;
      }
      case "file" -> {
        return domain
            .files()
            .acquire(Files.write(folder.resolve("data"), memory.get(0, 9000)), 100, length);
      }
      case "owned" -> {
        OwnedMemory owned = closing(domain.allocate(MIB, READ));
        owned.view().put(100, CONTENT);
        return domain.cache().acquire(owned.address() + 100, length, READ);
      }
      case "attached" -> {
        closing(domain.cache().attach(memory.address(), MIB, READ));
        domain.cache().acquire(memory.address(), 1, READ).close();
      }
      default -> {}
    }
    return domain.cache().acquire(memory.address() + 100, length, READ);
  }
}
