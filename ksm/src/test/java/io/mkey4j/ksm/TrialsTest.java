package io.mkey4j.ksm;

import static org.assertj.core.api.Assertions.assertThat;

import com.sun.jna.NativeLibrary;
import io.mkey4j.verbs.Connection;
import io.mkey4j.verbs.internal.seam.Endpoint;
import io.mkey4j.verbs.internal.seam.PathOptions;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** What a domain's trials do to its host and its callers. */
@Tag("standin")
class TrialsTest extends OnRig {
  // A queue pair asks 16 times for its neighbour, and a trial has two GIDs.
  private static final int EVERY_ROUTE_TRY = 32;

  @BeforeEach
  void useTheRocePort() {
    rig().pd().choosePath(PathOptions.at(2, null));
  }

  @Test
  void neitherACallerNorCloseWaitsForARepeatedTrial() {
    rig().set("NO_NEIGHBOUR", EVERY_ROUTE_TRY);
    KeyDomain domain = domain(CREATED);
    assertThat(domain.stats().fallbacks()).containsEntry("unfinished_trial", 1L);
    BufferPool pool = domain.pool(RW);
    pool.take(8).close();
    long regions = rig().liveRegions();
    rig().set("HOLD", 1);

    // Until the repeated trial has registered its regions. It then gets no answer.
    awaitUntil(
        () -> {
          try (PooledBuffer buffer = pool.take(8)) {
            buffer.remote();
          }
          return rig().liveRegions() >= regions + 3;
        });
    domain.close();

    assertThat(domain.stats().fallbacks())
        .as("no round timed out")
        .containsEntry("unfinished_trial", 1L);
  }

  @ParameterizedTest
  @CsvSource({"0, 0", "16, 3"})
  void theQueuePairOfPooledKeysHoldsNoAddressesGidUnlessTheDefaultFails(
      int silentTries, int gidIndex) {
    KeyDomain domain = domain(PLAIN.withStrict("ksm.grants", "pooled"));
    int next;
    try (Connection probe = Connection.open(rig().pd())) {
      // The stand-in gives its number to the next queue pair.
      next = Endpoint.decode(probe.address()).number();
    }
    rig().set("NO_NEIGHBOUR", silentTries);

    assertThat(closing(domain.allocate(8, RW)).grant(0, 8, RW).explain())
        .contains("bound by a work request");

    int[] path = new int[7];
    assertThat(
            NativeLibrary.getProcess()
                .getFunction("standin_path")
                .invokeInt(new Object[] {next, path}))
        .isZero();
    assertThat(path).startsWith(2, gidIndex);
  }
}
