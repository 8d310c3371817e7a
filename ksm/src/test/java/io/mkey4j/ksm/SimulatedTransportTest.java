package io.mkey4j.ksm;

import static org.assertj.core.api.Assertions.assertThat;

import io.mkey4j.sim.SimulatedDevice;
import io.mkey4j.testkit.Mapping;
import io.mkey4j.verbs.Completion;
import io.mkey4j.verbs.Connection;
import io.mkey4j.verbs.RdmaException.Reason;
import io.mkey4j.verbs.RemoteKey;
import io.mkey4j.verbs.internal.os.Libc;
import io.mkey4j.verbs.internal.os.LibcAbi;
import java.time.Duration;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** What the simulator shows a transport of its own mistakes, with one device for each host. */
class SimulatedTransportTest extends OnRig {
  private SimulatedDevice nearCard;
  private SimulatedDevice farCard;
  private KeyDomain near;
  private KeyDomain far;

  @Test
  void aLongTransferIsSplitAndHoldsUpTheQueue() {
    Connection connection = connect(SimulatedDevice.builder().maxMessageSize(1000), PLAIN);
    Mapping theirs = random(9500);
    Mapping ours = untouched(9500);
    RemoteKey remote = far.register(theirs.address(), 9500, RW).remote();
    Registration local = near.register(ours.address(), 9500, RW);

    assertThat(connection.read(1, remote, local, 0)).isTrue();
    assertThat(connection.read(2, remote, local, 0)).isFalse();

    assertThat(connection.await(Duration.ofMinutes(1)))
        .extracting(Completion::id)
        .containsExactly(1L);
    assertThat(ours.get(0, 9500)).isEqualTo(theirs.get(0, 9500));
    assertThat(nearCard.bytesMoved()).isEqualTo(9500);
  }

  @Test
  void heldRequestsMoveNothingAndACutConnectionFails() {
    Connection connection = connect(SimulatedDevice.builder(), PLAIN);
    OwnedMemory remote = far.allocate(8, RW);
    OwnedMemory local = near.allocate(8, RW);
    remote.view().put((byte) 7);
    nearCard.holdCompletions(true);

    connection.read(1, remote.remote(), local, 0);
    assertThat(connection.await(Duration.ZERO)).isEmpty();
    assertThat(local.view().get()).isZero();
    nearCard.holdCompletions(false);
    connection.poll().get(0).check();
    assertThat(local.view().get()).isEqualTo((byte) 7);

    farCard.cutConnections();
    connection.read(2, remote.remote(), local, 0);
    failure(Reason.TIMEOUT, connection.poll().get(0)::check);
    assertThat(nearCard.violations()).isEmpty();
  }

  @Test
  void aLocalKeyReleasedUnderARequestIsReported() {
    Connection connection = connect(SimulatedDevice.builder(), PLAIN);
    OwnedMemory local = near.allocate(8, RW);
    connection.read(1, far.allocate(8, RW).remote(), local, 0);

    local.close();

    assertThat(nearCard.violations())
        .singleElement()
        .asString()
        .contains("under 1 requests in flight");
    failure(Reason.ACCESS_REFUSED, connection.poll().get(0)::check);
  }

  @ParameterizedTest
  @ValueSource(strings = {"created", "pooled"})
  void aRevocationJustCutsOffAPeersRequest(String grants) {
    Connection connection = connect(SimulatedDevice.builder(), PLAIN.with("ksm.grants", grants));
    OwnedMemory beneath = far.allocate(8, RW);
    Grant remote = beneath.grant(0, 8, RW);
    connection.read(1, remote.remote(), near.allocate(8, RW), 0);

    remote.close();
    beneath.close();

    failure(Reason.ACCESS_REFUSED, connection.poll().get(0)::check);
    assertThat(farCard.violations()).isEmpty();
    assertThat(nearCard.violations()).isEmpty();
  }

  @ParameterizedTest
  @CsvSource({"false, false, 1", "false, true, 0", "true, true, 1"})
  void replacedMemoryIsReportedWhereItCanBeSeen(boolean marked, boolean rewritten, int reports) {
    connect(SimulatedDevice.builder().markMappings(marked), PLAIN);
    Mapping memory = random(64 * KIB);
    Registration key = far.register(memory.address(), 64 * KIB, RW);
    farCard.read(key.rkey(), key.iova() + 9000, 1);
    assertThat(farCard.violations()).isEmpty();

    Libc.mmap(
        memory.address(),
        64 * KIB,
        LibcAbi.PROT_READ | LibcAbi.PROT_WRITE,
        LibcAbi.MAP_PRIVATE | LibcAbi.MAP_ANONYMOUS | LibcAbi.MAP_FIXED,
        -1,
        0);
    if (rewritten) {
      memory.fillRandom(1);
    }
    farCard.read(key.rkey(), key.iova() + 9000, 1);

    assertThat(farCard.violations())
        .hasSize(reports)
        .allMatch(text -> text.contains("was replaced"));
  }

  private Connection connect(SimulatedDevice.Builder builder, Settings settings) {
    nearCard = builder.build();
    farCard = builder.build();
    near = closing(KeyDomain.on(nearCard.protectionDomain(), settings));
    far = closing(KeyDomain.on(farCard.protectionDomain(), settings));
    Connection nearEnd = closing(Connection.builder(near.protectionDomain()).depth(4).open());
    Connection farEnd = closing(Connection.open(far.protectionDomain()));
    nearEnd.connect(farEnd.address());
    farEnd.connect(nearEnd.address());
    return nearEnd;
  }
}
