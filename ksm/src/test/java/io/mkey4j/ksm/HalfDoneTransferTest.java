package io.mkey4j.ksm;

import static org.assertj.core.api.Assertions.assertThat;

import io.mkey4j.sim.SimulatedDevice;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.Completion;
import io.mkey4j.verbs.Connection;
import io.mkey4j.verbs.RdmaException.Reason;
import io.mkey4j.verbs.RemoteKey;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.Arrays;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** A buffer that gets its next owner while a peer's transfer is half done, on the simulator. */
class HalfDoneTransferTest extends OnRig {
  private static final int HALF = 4 * KIB;
  private static final byte FIRST_OWNERS = 1;
  private static final byte PEERS = 2;
  private static final byte NEXT_OWNERS = 3;

  /** The same through the real libraries. */
  @Tag("standin")
  static class OnStandInTest extends HalfDoneTransferTest {
    @Override
    void actAsSiw() {
      rig().set("NO_DEVX", 1);
      rig().set("VENDOR", 0x626d74);
    }
  }

  private PooledBuffer buffer;
  private BufferPool pool;
  private OwnedMemory peers;
  private Connection connection;

  void actAsSiw() {
    simulate(SimulatedDevice.builder().devx(false).rechecksReads(false));
  }

  @ParameterizedTest
  @ValueSource(strings = {"ksm.grants=auto", "ksm.grants=created", "mlx5.devx=no"})
  void aReadSeesNoneOfTheNextOwnersBytes(String setting) {
    open(setting);
    startRead(buffer.remote());
    changeOwner();

    failure(Reason.ACCESS_REFUSED, finish()::check);
    assertThat(bytesOf(peers.view())).containsOnly(FIRST_OWNERS, PEERS);
  }

  @ParameterizedTest
  @ValueSource(strings = {"ksm.grants=auto", "ksm.grants=created", "mlx5.devx=no"})
  void aWriteChangesNoneOfTheNextOwnersBytes(String setting) {
    open(setting);
    assertWriteIsCutOff(buffer.remote());
  }

  @Test
  void whileTheKeyLivesBothGoOnToTheirEnd() {
    open("ksm.grants=auto");
    startRead(buffer.remote());
    finish().check();
    assertThat(bytesOf(peers.view())).containsOnly(FIRST_OWNERS);

    fill(peers.view(), PEERS);
    startWrite(buffer.remote());
    finish().check();
    assertThat(bytesOf(buffer.view())).containsOnly(PEERS);
  }

  @Test
  void onSiwATrustedPeersReadGoesOnIntoTheNextOwnersBytes() {
    actAsSiw();
    open("ksm.trust_peers=yes");
    startRead(buffer.grant(RW).remote());
    changeOwner();

    finish().check();
    assertThat(bytesOf(peers.view())).containsOnly(FIRST_OWNERS, NEXT_OWNERS);
  }

  @Test
  void onSiwAWriteIsCutOff() {
    actAsSiw();
    open("ksm.trust_peers=no");
    assertWriteIsCutOff(buffer.grant(Access.REMOTE_WRITE).remote());
  }

  private void assertWriteIsCutOff(RemoteKey key) {
    startWrite(key);
    changeOwner();

    failure(Reason.ACCESS_REFUSED, finish()::check);
    assertThat(bytesOf(buffer.view())).containsOnly(NEXT_OWNERS);
  }

  private void open(String setting) {
    String[] parts = setting.split("=", 2);
    KeyDomain domain = domain(PLAIN.withStrict(parts[0], parts[1]));
    peers = closing(domain.allocate(2 * HALF, Access.LOCAL_WRITE));
    fill(peers.view(), PEERS);
    pool = closing(domain.pool(RW));
    buffer = closing(pool.take(2 * HALF));
    fill(buffer.view(), FIRST_OWNERS);
    connection = closing(Connection.open(rig().pd()));
    connection.connect(connection.address());
  }

  private void startRead(RemoteKey key) {
    rig().pauseTransfersAfter(HALF);
    connection.read(1, key, peers, 0);
    awaitHalf(peers.view(), FIRST_OWNERS);
  }

  private void startWrite(RemoteKey key) {
    rig().pauseTransfersAfter(HALF);
    connection.write(1, peers, 0, key);
    awaitHalf(buffer.view(), PEERS);
  }

  private void awaitHalf(ByteBuffer target, byte arriving) {
    awaitUntil(
        () -> {
          assertThat(connection.poll()).isEmpty();
          return target.get(HALF - 1) == arriving;
        });
    assertThat(target.get(HALF)).isNotEqualTo(arriving);
  }

  private void changeOwner() {
    long address = buffer.address();
    buffer.close();
    buffer = closing(pool.take(2 * HALF));
    assertThat(buffer.address()).isEqualTo(address);
    fill(buffer.view(), NEXT_OWNERS);
    // The device may give this key the value of the old one.
    buffer.grant(Access.REMOTE_WRITE);
  }

  private Completion finish() {
    rig().pauseTransfersAfter(0);
    return connection.await(Duration.ofMinutes(1)).get(0);
  }

  private static void fill(ByteBuffer view, byte value) {
    byte[] bytes = new byte[2 * HALF];
    Arrays.fill(bytes, value);
    view.put(0, bytes);
  }

  private static byte[] bytesOf(ByteBuffer view) {
    byte[] bytes = new byte[2 * HALF];
    view.get(0, bytes);
    return bytes;
  }
}
