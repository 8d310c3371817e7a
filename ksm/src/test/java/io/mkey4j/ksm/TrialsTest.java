package io.mkey4j.ksm;

import static org.assertj.core.api.Assertions.assertThat;

import com.sun.jna.Memory;
import com.sun.jna.NativeLibrary;
import io.mkey4j.verbs.Connection;
import io.mkey4j.verbs.RemoteKey;
import io.mkey4j.verbs.internal.qp.QueueAbi;
import io.mkey4j.verbs.internal.seam.Endpoint;
import io.mkey4j.verbs.internal.seam.PathOptions;
import io.mkey4j.verbs.internal.util.Threads;
import java.time.Duration;
import java.util.concurrent.CompletableFuture;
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
  void aDefaultDomainCausesNoQueuePairEvent() {
    long before = queuePairEvents();
    try (KeyDomain domain = KeyDomain.on(rig().pd(), Settings.defaults());
        BufferPool pool = domain.pool(RW);
        Grant grant = pool.take(100).grant(RW)) {
      assertThat(grant.explain()).contains("bound by a work request");
    }
    assertThat(queuePairEvents()).isEqualTo(before);
  }

  @Test
  void aRefusedAccessIsAnEventForTheContextsOwnerUntilItsQueuePairIsDestroyed() {
    KeyDomain domain = domain(PLAIN);
    OwnedMemory target = closing(domain.allocate(8, RW));
    Grant grant = target.grant(0, 8, RW);
    RemoteKey dead = grant.remote();
    grant.close();
    long before = queuePairEvents();
    refusedOn(dead, target).close();
    Connection second = refusedOn(dead, target);

    // struct ibv_async_event: the object, and then the type.
    Memory event = closing(new Memory(16));
    NativeLibrary verbs = NativeLibrary.getInstance("libibverbs.so.1");
    Object[] arguments = {rig().pd().ibvContext(), event};
    // With no event the call would block for good.
    assertThat(
            CompletableFuture.supplyAsync(
                () -> verbs.getFunction("ibv_get_async_event").invokeInt(arguments),
                task -> Threads.daemon("events", task).start()))
        .succeedsWithin(Duration.ofSeconds(20))
        .isEqualTo(0);
    int number = event.getPointer(0).getInt(QueueAbi.QP_NUM);
    verbs.getFunction("ibv_ack_async_event").invokeVoid(new Object[] {event});

    assertThat(
            verbs
                .getFunction("ibv_event_type_str")
                .invokeString(new Object[] {event.getInt(8)}, false))
        .isEqualTo("local access violation work queue error");
    assertThat(number).isEqualTo(Endpoint.decode(second.address()).number());
    assertThat(queuePairEvents()).isEqualTo(before + 2);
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

  /** Returns the end that has refused. */
  private Connection refusedOn(RemoteKey dead, OwnedMemory target) {
    Connection reader = closing(Connection.open(rig().pd()));
    Connection responder = closing(Connection.open(rig().pd()));
    reader.connect(responder.address());
    responder.connect(reader.address());
    reader.read(1, dead, target, 0);
    assertRefused(reader.await(Duration.ofMinutes(1)).get(0)::check);
    return responder;
  }

  private static long queuePairEvents() {
    return NativeLibrary.getProcess().getFunction("standin_qp_events").invokeLong(new Object[0]);
  }
}
