package io.mkey4j.ksm;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.catchThrowable;

import io.mkey4j.testkit.ChildJvm;
import io.mkey4j.testkit.ProcessResult;
import java.util.List;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

@Tag("standin")
class KlmRefusedTest extends OnRig {
  @Test
  void grantsFallBackVisiblyAndGatheredKeysAreUnsupported() {
    ProcessResult result = ChildJvm.of(Grants.class).env("STANDIN_NO_KLM", "1").run();
    assertThat(result.exitCode()).as(result.stderr()).isZero();
  }

  static final class Grants {
    public static void main(String[] arguments) {
      try (KeyDomain domain = KeyDomain.open("mlx5_0", CHUNKED);
          OwnedMemory memory = domain.allocate(4 * MIB, RW);
          Grant grant = memory.grant(5, 9, RW)) {
        assertThat(memory.plan().chunks()).hasSizeGreaterThan(1);
        assertThat(grant.isIndirect()).isFalse();
        assertThat(grant.explain()).contains("a registration of its own", "a trial KLM key failed");
        assertThat(catchThrowable(() -> domain.gather(List.of(Piece.of(memory)), RW, 0)))
            .hasMessageContainingAll("has no gathered keys", "a trial KLM key failed");
      }
    }
  }
}
