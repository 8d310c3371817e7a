package io.mkey4j.ksm;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.mkey4j.sim.SimulatedDevice;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.internal.os.Libc;
import io.mkey4j.verbs.internal.os.Mappings;
import io.mkey4j.verbs.internal.util.SystemFiles;
import java.io.IOException;
import java.io.RandomAccessFile;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class OwnedMemoryTest extends OnRig {
  private final KeyDomain domain = domain(CHUNKED);

  @Test
  void allocatedMemoryIsZeroedAlignedAndAsksForHugePages() {
    OwnedMemory memory = domain.allocate(9 * MIB + 1, RW);
    assertThat(memory.address() % Libc.hugePageSize()).isZero();
    assertThat(memory.view()).isEqualTo(ByteBuffer.allocate(9 * MIB + 1));
    assertThat(memory.plan().explain()).contains("faulted in");
    List<String> smaps = SystemFiles.lines(Path.of("/proc/self/smaps"));
    assertThat(
            smaps.stream()
                .dropWhile(line -> !line.startsWith(Long.toHexString(memory.address())))
                .filter(line -> line.startsWith("VmFlags"))
                .findFirst())
        .get()
        .asString()
        .contains(" hg");
  }

  @Test
  void leasesShareItsKeyAndEndWithIt() {
    OwnedMemory memory = domain.allocate(MIB, RW);
    Lease lease = domain.cache().acquire(memory.address() + 9, 9, Access.LOCAL_WRITE);
    domain.cache().acquire(memory.address(), 9, Access.REMOTE_READ).close();
    assertThat(lease.lkey()).isEqualTo(memory.lkey());
    assertThat(rig().liveRegions()).isEqualTo(1);

    memory.close();

    assertThat(rig().liveRegions()).isZero();
    assertThatIllegalStateException().isThrownBy(lease::lkey);
    assertThatIllegalStateException().isThrownBy(memory::view);
    lease.close();
  }

  @Test
  void aViewThatOutlivesItsOwnerReadsZerosAndKeepsOnlyTheAddresses() {
    OwnedMemory memory = domain.allocate(4 * MIB, RW);
    long address = memory.address();
    ByteBuffer slice = memory.view(MIB, MIB).slice(8, 8).put(0, (byte) 1);

    memory.close();
    System.gc();

    assertThat(Libc.isResident(address + MIB)).isFalse();
    assertThat(slice.get(0)).isZero();
    assertThat(slice.put(0, (byte) 2).get(0)).isEqualTo((byte) 2);
    slice = null;
    collectUntil(() -> Mappings.problem(address, 4 * MIB, false).isPresent());
  }

  @Test
  void aFileIsMappedBeyondTwoGibibytes(@TempDir Path folder) throws IOException {
    simulate(SimulatedDevice.builder().faultPages(false));
    Path file = folder.resolve("sparse");
    try (RandomAccessFile sparse = new RandomAccessFile(file.toFile(), "rw")) {
      sparse.seek(6 * GIB);
      sparse.write(42);
    }
    OwnedMemory memory =
        domain(PLAIN.with("ksm.prefault_threshold", "inf"))
            .map(file, 3 * GIB + 1, 3 * GIB, Access.REMOTE_READ);
    assertThat(read(memory, 3 * GIB - 1, 1)).containsExactly(42);
    assertThat(memory.view(3 * GIB - 1, 1).get()).isEqualTo((byte) 42);
    assertThatIllegalStateException()
        .isThrownBy(memory::view)
        .withMessageContaining("view(offset, length)");
  }

  @Test
  void badInputIsNamed(@TempDir Path folder) throws IOException {
    Path file = Files.write(folder.resolve("small"), new byte[10]);
    assertThatIllegalArgumentException()
        .isThrownBy(() -> domain.map(file, 5, 6, Access.REMOTE_READ))
        .withMessageContaining("10 bytes");
    assertThatIllegalArgumentException()
        .isThrownBy(() -> domain.map(file, 0, 1, RW))
        .withMessageContaining("read-only");
    assertThatThrownBy(() -> domain.map(folder.resolve("absent"), 0, 1, Access.REMOTE_READ))
        .isInstanceOf(UncheckedIOException.class)
        .hasMessageContaining("absent");
    assertThatThrownBy(() -> domain.map(folder, 0, 1, Access.REMOTE_READ))
        .hasMessageContaining("not a regular file");
    assertThatIllegalArgumentException().isThrownBy(() -> domain.allocate(0, RW));
    assertThatIllegalArgumentException().isThrownBy(() -> domain.allocate(Long.MAX_VALUE, RW));
    assertThatIllegalArgumentException().isThrownBy(() -> domain.allocate(8, RW).view(4, 5));
  }

  @Test
  void allocatedMemoryHasNativeOrderAndAFileIsBigEndian(@TempDir Path scratch) throws IOException {
    KeyDomain owner = domain(PLAIN);
    Path file = Files.write(scratch.resolve("file"), new byte[8]);
    assertThat(closing(owner.allocate(8, RW)).view().order()).isEqualTo(ByteOrder.nativeOrder());
    assertThat(closing(owner.map(file, 0, 8, Access.REMOTE_READ)).view().order())
        .isEqualTo(ByteOrder.BIG_ENDIAN);
  }

  @Test
  void aStaleViewIsRefusedByEveryWayToAKey() {
    OwnedMemory memory = domain.allocate(MIB, RW);
    ByteBuffer stale = memory.view(4096, 100);
    memory.close();
    for (Runnable call :
        List.<Runnable>of(
            () -> domain.register(stale, RW),
            () -> domain.cache().acquire(stale, RW),
            () -> domain.cache().attach(stale, RW))) {
      assertThatIllegalStateException().isThrownBy(call::run).withMessageContaining("stale view");
    }
  }
}
