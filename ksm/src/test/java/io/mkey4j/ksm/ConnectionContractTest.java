package io.mkey4j.ksm;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.mkey4j.testkit.Mapping;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.Completion;
import io.mkey4j.verbs.Connection;
import io.mkey4j.verbs.MemoryKey;
import io.mkey4j.verbs.ProtectionDomain;
import io.mkey4j.verbs.RdmaException.Reason;
import io.mkey4j.verbs.RemoteKey;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.stream.LongStream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

@Tag("contract")
class ConnectionContractTest extends OnRig {
  private static final Duration PATIENCE = Duration.ofMinutes(2);

  private KeyDomain near;
  private KeyDomain far;
  private Connection farEnd;

  @Test
  void manyReadsAndWritesCompleteInOrderAndAFullQueuePushesBack() {
    Connection connection = connect(4);
    Mapping theirs = random(64 * KIB);
    Mapping ours = untouched(64 * KIB);
    RemoteKey remote = far.register(theirs.address(), 64 * KIB, RW).remote();
    Registration local = near.register(ours.address(), 64 * KIB, Access.LOCAL_WRITE);
    List<Long> completed = new ArrayList<>();
    int pushedBack = 0;

    for (int id = 0; id < 20; id++) {
      RemoteKey part = id == 7 ? RemoteKey.empty(RW) : remote.slice(id * 1000L, 1000);
      for (; !connection.read(id, part, local, id * 1000L + 3); pushedBack++) {
        assertThat(connection.inFlight()).isEqualTo(4);
        collect(connection, completed);
      }
    }
    while (connection.inFlight() > 0) {
      collect(connection, completed);
    }
    connection.write(20, local, 3, remote.slice(40_000, 7000));
    connection.read(21, remote.slice(0, 1), local, 0);
    while (connection.inFlight() > 0) {
      collect(connection, completed);
    }

    assertThat(pushedBack).isPositive();
    assertThat(completed).isEqualTo(LongStream.range(0, 22).boxed().toList());
    assertThat(ours.get(3, 7000))
        .isEqualTo(theirs.get(0, 7000))
        .isEqualTo(theirs.get(40_000, 7000));
    assertThat(ours.get(7003, 1000)).containsOnly(0);
    assertThat(ours.get(8003, 12_000)).isEqualTo(theirs.get(8000, 12_000));
    assertThat(connection.await(PATIENCE)).isEmpty();
  }

  @Test
  void atomicsGiveTheOldValueInOrder() {
    Connection connection = connect(8);
    OwnedMemory words = far.allocate(4096, RW.plus(Access.REMOTE_ATOMIC));
    words.view().order(ByteOrder.nativeOrder()).putLong(8, 40);
    RemoteKey word = words.atomicKey().remote().slice(8, 8);
    PooledBuffer old = near.pool(Access.LOCAL_WRITE).take(32);
    List<Long> completed = new ArrayList<>();

    connection.fetchAdd(0, word, 2, old, 0);
    connection.compareSwap(1, word, 41, 7, old, 8);
    connection.compareSwap(2, word, 42, 0x0102030405060708L, old, 16);
    connection.fetchAdd(3, word, -8, old, 24);
    while (connection.inFlight() > 0) {
      collect(connection, completed);
    }

    long[] seen = new long[4];
    old.view().order(ByteOrder.nativeOrder()).asLongBuffer().get(seen);
    assertThat(seen).containsExactly(40, 42, 42, 0x0102030405060708L);
    assertThat(words.view().order(ByteOrder.nativeOrder()).getLong(8))
        .isEqualTo(0x0102030405060700L);
    assertThatIllegalArgumentException()
        .isThrownBy(() -> connection.fetchAdd(4, words.remote().slice(4, 8), 1, old, 0))
        .withMessageContaining("multiple of 8");
    assertThatIllegalArgumentException()
        .isThrownBy(() -> connection.fetchAdd(4, words.grant(0, 8, RW).remote(), 1, old, 0))
        .withMessageContaining("REMOTE_ATOMIC");
    assertThatIllegalArgumentException().isThrownBy(() -> connection.fetchAdd(4, word, 1, old, 25));
    old.close();
  }

  @Test
  void bothEndsSayWhenARefusalHasBrokenThem() {
    Connection connection = connect(8);
    OwnedMemory local = near.allocate(8, Access.LOCAL_WRITE);
    RemoteKey good = far.allocate(8, RW).remote();
    assertThat(List.of(connection.isBroken(), farEnd.isBroken())).containsOnly(false);

    connection.read(1, RemoteKey.of(good.iova() + 1, 8, good.rkey(), RW), local, 0);
    failure(Reason.ACCESS_REFUSED, connection.await(PATIENCE).get(0)::check);

    assertThat(connection.isBroken()).isTrue();
    while (!farEnd.isBroken()) {
      assertThat(Thread.interrupted()).as("the test timed out").isFalse();
    }
  }

  @Test
  void aRefusedRequestIsNamedAndFailsTheRest() {
    Connection connection = connect(8);
    OwnedMemory local = near.allocate(4096, Access.LOCAL_WRITE);
    RemoteKey good = far.allocate(4096, RW).remote();
    RemoteKey beyond = RemoteKey.of(good.iova() + 1, 4096, good.rkey(), RW);

    List.of(good, beyond, good)
        .forEach(key -> connection.read(connection.inFlight() + 70L, key, local, 0));
    List<Completion> completions = new ArrayList<>();
    while (connection.inFlight() > 0) {
      completions.addAll(connection.await(PATIENCE));
    }

    assertThat(completions).extracting(Completion::id).containsExactly(70L, 71L, 72L);
    completions.get(0).check();
    assertThat(failure(Reason.ACCESS_REFUSED, completions.get(1)::check))
        .hasMessageContainingAll("request 71", "read of 4096 bytes", "from GID", "to GID");
    assertThat(failure(Reason.CANCELLED, completions.get(2)::check))
        .hasMessageContainingAll("request 72", "request 71");
    assertThatThrownBy(() -> connection.read(73, good, local, 0)).hasMessageContaining("broken");
  }

  @Test
  void aRemoteKeyOfAnotherProtectionDomainIsRefusedByThePeer() {
    Connection connection = connect(1);
    connection.read(1, near.allocate(8, RW).remote(), near.allocate(8, RW), 0);
    assertThat(failure(Reason.ACCESS_REFUSED, connection.await(PATIENCE).get(0)::check))
        .hasMessageContaining("the peer refused");
  }

  @Test
  void aLocalKeyOfAnotherProtectionDomainIsRefusedBeforeAnythingIsPosted() {
    Connection connection = connect(1);
    OwnedMemory theirs = far.allocate(8, RW);
    for (MemoryKey foreign :
        List.of(theirs, theirs.rebased(0, 8, RW, theirs.iova()), closing(far.pool(RW).take(8)))) {
      assertThatIllegalArgumentException()
          .isThrownBy(() -> connection.read(1, theirs.remote(), foreign, 0))
          .withMessageContainingAll(foreign.toString(), "not this connection's");
      assertThatIllegalArgumentException()
          .isThrownBy(() -> connection.write(1, foreign, 0, theirs.remote()));
    }
    assertThat(connection.inFlight()).isZero();

    // Another key domain on the same PD will do.
    ProtectionDomain same =
        rig().name().equals("sim") ? rig().pd() : ProtectionDomain.borrow(rig().pd().ibvPd());
    connection.read(2, theirs.remote(), closing(KeyDomain.on(same, PLAIN)).allocate(8, RW), 0);
    connection.await(PATIENCE).get(0).check();
  }

  @Test
  void aLocalKeyThatOnlyTheCardCanJudgeIsRefusedByIt() {
    record Own(long iova, long length, int lkey, int rkey, Access access) implements MemoryKey {}
    Connection connection = connect(1);
    OwnedMemory theirs = far.allocate(8, RW);
    connection.read(1, theirs.remote(), new Own(theirs.iova(), 8, theirs.lkey(), 0, RW), 0);
    assertThat(failure(Reason.ACCESS_REFUSED, connection.await(PATIENCE).get(0)::check))
        .hasMessageContaining("local key");
  }

  @Test
  void aWriteSendsWhatTheReadBeforeItFetched() {
    Connection connection = connect(2);
    Mapping theirs = random(MIB);
    RemoteKey remote = far.register(theirs.address(), MIB, RW).remote();
    OwnedMemory local = near.allocate(MIB, Access.LOCAL_WRITE);
    OwnedMemory target = far.allocate(8, RW);

    holdRequests(1);
    connection.read(1, remote, local, 0);
    connection.write(2, local, MIB - 8, target.remote());
    holdRequests(0);
    while (connection.inFlight() > 0) {
      collect(connection, new ArrayList<>());
    }

    assertThat(target.view()).isEqualTo(ByteBuffer.wrap(theirs.get(MIB - 8, 8)));
  }

  @Test
  void anEndThatHasRefusedItsPeerSaysWhyItsOwnRequestFails() {
    Connection connection = connect(1);
    OwnedMemory ours = near.allocate(8, RW);
    OwnedMemory theirs = far.allocate(8, RW);
    farEnd.read(1, RemoteKey.of(ours.iova() + 1, 8, ours.rkey(), RW), theirs, 0);
    failure(Reason.ACCESS_REFUSED, farEnd.await(PATIENCE).get(0)::check);

    connection.read(2, theirs.remote(), ours, 0);

    assertThat(failure(Reason.CANCELLED, connection.await(PATIENCE).get(0)::check))
        .hasMessageContainingAll(
            "flushed",
            "refused a request of the peer's",
            "ibv_wc_status 5, vendor_err 0x" + (rig().name().equals("standin") ? "85" : "0"));
  }

  @Test
  void aPeerThatHasGoneIsATimeout() {
    Connection connection = connect(1);
    farEnd.close();

    connection.read(1, far.allocate(8, RW).remote(), near.allocate(8, RW), 0);

    failure(Reason.TIMEOUT, connection.await(PATIENCE).get(0)::check);
  }

  @Test
  void misuseIsNamed() {
    Connection connection = connect(1);
    Connection fresh = closing(Connection.open(rig().pd()));
    OwnedMemory readOnly = near.allocate(8, Access.REMOTE_READ);
    OwnedMemory memory = near.allocate(4, RW);
    byte[] newer = fresh.address();
    newer[3] = 2;
    byte[] damaged = fresh.address();
    damaged[14] = 9;

    Map<String, Runnable> calls =
        Map.of(
            "not connected", () -> fresh.read(1, memory.remote(), memory, 0),
            "already been called", () -> connection.connect(fresh.address()),
            "unknown version 2", () -> fresh.connect(newer),
            "damaged", () -> fresh.connect(damaged),
            "truncated", () -> fresh.connect(Arrays.copyOf(fresh.address(), 31)),
            "needs LOCAL_WRITE", () -> connection.read(1, memory.remote(), readOnly, 0),
            "REMOTE_WRITE", () -> connection.write(1, memory, 0, readOnly.remote()),
            "outside", () -> connection.read(1, readOnly.remote(), memory, 0),
            "depth must be", () -> Connection.builder(rig().pd()).depth(0));
    calls.forEach((cause, call) -> assertThatThrownBy(call::run).hasMessageContaining(cause));
    assertThat(fresh.address()).hasSize(Connection.ADDRESS_LENGTH);
    connection.close();
    assertThatIllegalStateException().isThrownBy(connection::poll);
  }

  @Test
  @Tag("softroce")
  void aTransferBeyondSoftRocesEightMebibytesIsSplit() {
    Connection connection = connect(1);
    Mapping theirs = random(9 * MIB);
    Mapping ours = untouched(9 * MIB);

    connection.read(
        1,
        far.register(theirs.address(), 9 * MIB, RW).remote(),
        near.register(ours.address(), 9 * MIB, RW),
        0);
    connection.await(PATIENCE).get(0).check();

    assertThat(ours.get(8 * MIB - 50, 100)).isEqualTo(theirs.get(8 * MIB - 50, 100));
    assertThat(ours.get(9 * MIB - 1, 1)).isEqualTo(theirs.get(9 * MIB - 1, 1));
  }

  private Connection connect(int depth) {
    near = domain(PLAIN.withStrict("verbs.ack_timeout_ms", "250"));
    far = closing(KeyDomain.on(rig().newPd(), PLAIN));
    Connection nearEnd = closing(Connection.builder(near.protectionDomain()).depth(depth).open());
    farEnd = closing(Connection.open(far.protectionDomain()));
    nearEnd.connect(farEnd.address());
    farEnd.connect(nearEnd.address());
    return nearEnd;
  }

  // So that both are posted before the first runs.
  private void holdRequests(int held) {
    if (rig().name().equals("standin")) {
      rig().set("HOLD", held);
    }
  }

  private static void collect(Connection connection, List<Long> ids) {
    for (Completion completion : connection.await(PATIENCE)) {
      completion.check();
      ids.add(completion.id());
    }
  }
}
