package io.mkey4j.testkit;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;

import io.mkey4j.verbs.internal.os.Libc;
import io.mkey4j.verbs.internal.os.LibcAbi;
import io.mkey4j.verbs.internal.os.Mappings;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class MappingTest {
  private static final long PAGE = Libc.pageSize();

  @Test
  void anonymousMemoryIsAlignedAndUntouchedUntilUsed() {
    try (Mapping memory = Mapping.anonymous((4 << 20) + 1)) {
      assertThat(memory.address() % (2 << 20)).isZero();
      memory.put(0, new byte[] {1});
      assertThat(Libc.isResident(memory.address() + PAGE)).isFalse();
      memory.fill((byte) 3);
      assertThat(memory.get(4 << 20, 1)).containsExactly(3);
      memory.remap();
      assertThat(memory.get(0, 1)).containsExactly(0);
    }
  }

  @Test
  void closeLeavesWhatOthersMappedIntoAHole() {
    Mapping memory = Mapping.anonymous(3 * PAGE);
    long hole = memory.address() + PAGE;
    memory.protect(0, PAGE, LibcAbi.PROT_READ);
    assertThat(Mappings.problem(memory.address(), 1, true)).isPresent();
    memory.punchHole(PAGE, PAGE);
    assertThatIllegalStateException().isThrownBy(() -> memory.get(PAGE - 1, 2));
    long other =
        Libc.mmap(
            hole, PAGE, LibcAbi.PROT_READ, LibcAbi.MAP_PRIVATE | LibcAbi.MAP_ANONYMOUS, -1, 0);
    memory.close();
    assertThat(Mappings.problem(other, PAGE, false)).isEmpty();
    Libc.munmap(other, PAGE);
  }

  @Test
  void aFileIsMappedReadOnly(@TempDir Path folder) throws IOException {
    try (Mapping file = Mapping.readOnlyFile(Files.write(folder.resolve("f"), new byte[] {1, 2}))) {
      assertThat(file.get(0, 2)).containsExactly(1, 2);
      assertThat(Mappings.problem(file.address(), 2, true)).isPresent();
    }
  }
}
