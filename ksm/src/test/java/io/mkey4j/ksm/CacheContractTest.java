package io.mkey4j.ksm;

import static org.assertj.core.api.Assertions.assertThat;

import io.mkey4j.testkit.Mapping;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.MemoryKey;
import io.mkey4j.verbs.RdmaException.Reason;
import io.mkey4j.verbs.RemoteKey;
import java.io.IOException;
import java.lang.ref.WeakReference;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Random;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

@Tag("contract")
@Tag("kernels")
class CacheContractTest extends OnRig {
  // A peer then reads through the entry itself. A lease's own region would show the new pages.
  private static final Settings ENTRY_KEYS = PLAIN.withStrict("ksm.trust_peers", "yes");
  private static final int FILE_SIZE = 2_630_912;

  @Test
  void memoryMappedAgainIsNeverReadThroughAnOldKey() {
    RegistrationCache cache = domain(ENTRY_KEYS).cache();
    Mapping memory = untouched(MIB);
    for (byte content : new byte[] {'A', 'B'}) {
      memory.remap();
      memory.fill(content);
      assertThat(firstByte(cache, memory)).isEqualTo(content);
    }
    for (byte content : new byte[] {'C', 'D'}) {
      memory.remap();
      memory.fill(content);
      try (RegistrationCache.Attachment attached = cache.attach(memory.address(), MIB, RW)) {
        assertThat(firstByte(cache, memory)).isEqualTo(content);
      }
    }
  }

  @Test
  void aCollectedBuffersSuccessorIsNeverReadThroughAnOldKey() {
    RegistrationCache cache = domain(ENTRY_KEYS).cache();
    for (byte content = 1; content <= 3; content++) {
      ByteBuffer buffer = ByteBuffer.allocateDirect(33 * MIB).put(0, content).limit(MIB);
      WeakReference<ByteBuffer> watched = new WeakReference<>(buffer);
      Lease lease = cache.acquire(buffer, RW);
      buffer = null;
      System.gc();
      assertThat(watched.get()).isNotNull();
      assertThat(read(lease, 0, 1)).containsExactly(content);
      lease.close();
      collectUntil(() -> watched.get() == null);
    }
  }

  // This shows that the two tests above can fail on these rigs.
  @Test
  @Tag("softroce")
  @Tag("standin")
  void theManualPolicyIsStaleUntilInvalidated() {
    RegistrationCache cache = domain(ENTRY_KEYS.with("cache.policy", "manual")).cache();
    Mapping memory = untouched(MIB);
    memory.fill((byte) 'A');
    firstByte(cache, memory);
    memory.remap();
    memory.fill((byte) 'B');
    assertThat(firstByte(cache, memory)).isEqualTo((byte) 'A');
    cache.invalidate(memory.address() + 77, 1);
    assertThat(firstByte(cache, memory)).isEqualTo((byte) 'B');
  }

  @Test
  void flushReleasesBeforeItReturns() {
    RegistrationCache cache = domain(ENTRY_KEYS.with("cache.policy", "manual")).cache();
    RemoteKey old;
    try (Lease lease = cache.acquire(untouched(MIB).address(), 1_029_392, RW)) {
      old = lease.remote();
    }
    assertThat(rig().liveRegions()).isEqualTo(1);
    cache.flush();
    assertThat(rig().liveRegions()).isZero();
    assertRefused(() -> rig().peer().read(old.rkey(), old.iova(), 1));
  }

  @Test
  void aReadLeaseInAWritablePoolGivesNoWriteAccess() {
    KeyDomain domain = domain(ENTRY_KEYS);
    OwnedMemory pool = domain.allocate(MIB, RW);
    pool.view().put(100, (byte) 5);
    try (Lease lease = domain.cache().acquire(pool.address() + 100, 10, Access.REMOTE_READ)) {
      assertThat(read(lease, 0, 1)).containsExactly(5);
      assertRefused(() -> write(lease, 0, (byte) 1));
    }
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void aReadOnlyFileIsReadableByEveryPathAndNeverWritable(boolean chunked, @TempDir Path folder)
      throws IOException {
    byte[] content = new byte[FILE_SIZE];
    new Random(4).nextBytes(content);
    Path file = Files.write(folder.resolve("data"), content);
    KeyDomain domain = domain(layout(chunked));
    try (Mapping memory = Mapping.readOnlyFile(file);
        Registration registered = domain.register(memory.address(), FILE_SIZE, Access.REMOTE_READ);
        Lease leased = domain.cache().acquire(memory.address(), FILE_SIZE, Access.REMOTE_READ);
        OwnedMemory mapped =
            domain.map(
                file,
                5000,
                FILE_SIZE - 5000,
                Access.REMOTE_READ,
                request -> request.allowCopy(true))) {
      for (MemoryKey key : List.of(registered, leased, mapped)) {
        assertShowsExactly(key, memory, FILE_SIZE - key.length());
        assertRefused(() -> write(key, 0, (byte) 1));
      }
      assertThat(mapped.view().get(0)).isEqualTo(content[5000]);
      assertThat(mapped.view().isReadOnly()).isTrue();
      assertThat(
              failure(Reason.BAD_ADDRESS, () -> domain.register(memory.address(), FILE_SIZE, RW)))
          .hasMessageContaining("read-only mapping (protection r--");
    }
    assertThat(Files.readAllBytes(file)).isEqualTo(content);
  }

  @Test
  @Tag("softroce")
  void aSharedReadOnlyMappingIsPinnedOrOnLinux61ExplainedAndWorkedAround(@TempDir Path folder)
      throws IOException {
    Path file = Files.write(folder.resolve("data"), new byte[4096]);
    KeyDomain domain = domain(ENTRY_KEYS);
    boolean old = System.getProperty("os.version").startsWith("6.1.");
    try (FileChannel channel = FileChannel.open(file)) {
      ByteBuffer shared = channel.map(FileChannel.MapMode.READ_ONLY, 0, 4096);
      if (old) {
        assertThat(failure(Reason.BAD_ADDRESS, () -> domain.register(shared, Access.REMOTE_READ)))
            .hasMessageContaining("KeyDomain.files");
        assertThat(failure(Reason.UNSUPPORTED, () -> domain.map(file, 0, 4096, Access.REMOTE_READ)))
            .hasMessageContaining("allowCopy");
      } else {
        domain.register(shared, Access.REMOTE_READ).close();
      }
    }
    String plan =
        domain
            .map(file, 0, 4096, Access.REMOTE_READ, request -> request.allowCopy(true))
            .plan()
            .explain();
    assertThat(plan.contains("pages were copied")).as(plan).isEqualTo(old);
  }

  private byte firstByte(RegistrationCache cache, Mapping memory) {
    try (Lease lease = cache.acquire(memory.address(), MIB, RW)) {
      return read(lease, 0, 1)[0];
    }
  }
}
