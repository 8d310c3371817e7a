package io.mkey4j.ksm;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.catchThrowable;

import io.mkey4j.ksm.internal.device.Hca;
import io.mkey4j.ksm.internal.domain.Domain;
import io.mkey4j.testkit.ChildJvm;
import io.mkey4j.testkit.ProcessResult;
import java.util.List;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** What relies on a rule of firmware that is only inferred, and its fallback. */
class InferredRulesTest extends OnRig {
  @Test
  void onlyTheJoiningKeyReachesChunksOnTheSimulator() {
    assertOnlyTheJoiningKeyReads();
  }

  @Test
  @Tag("standin")
  void onlyTheJoiningKeyReachesChunksOnTheStandIn() {
    assertOnlyTheJoiningKeyReads();
  }

  // The first refuses the key, and the second only an access through it.
  @ParameterizedTest
  @Tag("standin")
  @ValueSource(strings = {"17", "25"})
  void chunksGetTheirRightsBackVisiblyIfFirmwareWantsThem(String flaw) {
    ProcessResult result = ChildJvm.of(Chunks.class).env("STANDIN_FLAW", flaw).run();
    assertThat(result.exitCode()).as(result.stderr()).isZero();
  }

  @Test
  @Tag("standin")
  void aTrialThatFoundTheLinkDownIsRepeated() {
    rig().set("FLAW", 25);
    rig().set("PORT_DOWN", 1);
    Hca hca = ((Domain) domain(CHUNKED)).hca();
    assertThat(hca.whyRemoteChunks()).isNull();

    rig().set("PORT_DOWN", 0);

    collectUntil(() -> hca.whyRemoteChunks() != null);
  }

  private void assertTheFirstChunkReadsToo() {

    OwnedMemory memory = closing(domain(CHUNKED).allocate(4 * MIB, RW));
    assertThat(memory.plan().explain()).contains("each chunk has a remote key of its own");
    assertThat(keysThatRead(memory)).hasSize(2).contains(memory.rkey());
  }

  @Test
  @Tag("standin")
  void grantsFallBackVisiblyAndGatheredKeysAreUnsupported() {
    ProcessResult result = ChildJvm.of(Grants.class).env("STANDIN_NO_KLM", "1").run();
    assertThat(result.exitCode()).as(result.stderr()).isZero();
  }

  private void assertOnlyTheJoiningKeyReads() {
    OwnedMemory memory = closing(domain(CHUNKED).allocate(4 * MIB, RW));
    assertThat(memory.plan().chunks()).hasSizeGreaterThan(1);
    assertThat(keysThatRead(memory)).containsExactly(memory.rkey());
  }

  /** Tries every value near the one that was handed out. */
  private List<Integer> keysThatRead(OwnedMemory memory) {
    return IntStream.range(-80 << 8, 80 << 8)
        .map(step -> memory.rkey() + step)
        .filter(key -> catchThrowable(() -> rig().peer().read(key, memory.address(), 1)) == null)
        .boxed()
        .toList();
  }

  /**
   * Keys are neighbours only in a fresh process: the stand-in reissues what earlier tests freed.
   */
  static final class Chunks {
    public static void main(String[] arguments) throws Exception {
      System.setProperty("testbed.rig", "standin");
      InferredRulesTest test = new InferredRulesTest();
      test.assertTheFirstChunkReadsToo();
      test.closeAll();
    }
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
