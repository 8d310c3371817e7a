package io.mkey4j.cli.internal.selftest;

import static org.assertj.core.api.Assertions.assertThat;

import io.mkey4j.cli.internal.device.Device;
import io.mkey4j.cli.internal.device.HostMemory;
import io.mkey4j.ksm.Registration;
import io.mkey4j.ksm.Settings;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.internal.qp.QueuePeer;
import io.mkey4j.verbs.internal.seam.Peer;
import io.mkey4j.verbs.internal.util.Teardown;
import java.io.PrintWriter;
import java.io.StringWriter;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class ByteCheckTest {
  private static final int CHUNK = 1 << 20;

  private final HostMemory memory = new HostMemory(3 * CHUNK, 0);
  private final Device device =
      Device.open(
          "sim",
          Settings.defaults().with("ksm.threshold", "0").with("ksm.chunk_size", "1m"),
          new PrintWriter(new StringWriter()));
  private final Registration key =
      device.domain().register(memory.address(), 3 * CHUNK, Access.REMOTE_READ_WRITE);
  private final Peer peer = QueuePeer.open(device.pd()).orElseThrow();

  @AfterEach
  void release() {
    Teardown.all(peer::close, key::close, device::close, memory::close);
  }

  @Test
  void soundKeyPasses() {
    assertThat(ByteCheck.run(new Relay(), key, memory).status()).isEqualTo(ByteCheck.Status.PASSED);
  }

  @ParameterizedTest
  @ValueSource(ints = {0, CHUNK - 1, CHUNK, 2 * CHUNK - 1, 2 * CHUNK, 3 * CHUNK - 1})
  void oneWrongByteAtAnEndOrACutFails(int offset) {
    assertFails(
        "a read at offset",
        new Relay() {
          @Override
          public byte[] read(int rkey, long iova, int length) {
            byte[] bytes = super.read(rkey, iova, length);
            long index = key.iova() + offset - iova;
            if (index >= 0 && index < length) {
              bytes[(int) index]++;
            }
            return bytes;
          }
        });
  }

  @Test
  void lostWriteFails() {
    assertFails(
        "a write at offset 0 has wrong bytes",
        new Relay() {
          @Override
          public void write(int rkey, long iova, byte[] bytes) {}
        });
  }

  @ParameterizedTest
  @ValueSource(ints = {-1, 3 * CHUNK})
  void keyThatIsTooWideFails(int offset) {
    assertFails(
        "offset " + offset + ", outside the range",
        new Relay() {
          @Override
          public byte[] read(int rkey, long iova, int length) {
            return iova == key.iova() + offset ? new byte[length] : super.read(rkey, iova, length);
          }
        });
  }

  private void assertFails(String cause, Peer faulty) {
    ByteCheck result = ByteCheck.run(faulty, key, memory);

    assertThat(result.status()).isEqualTo(ByteCheck.Status.FAILED);
    assertThat(result.detail()).contains(cause);
  }

  private class Relay implements Peer {
    @Override
    public byte[] read(int rkey, long iova, int length) {
      return peer.read(rkey, iova, length);
    }

    @Override
    public void write(int rkey, long iova, byte[] bytes) {
      peer.write(rkey, iova, bytes);
    }

    @Override
    public long fetchAdd(int rkey, long iova, long addend) {
      return peer.fetchAdd(rkey, iova, addend);
    }

    @Override
    public long compareSwap(int rkey, long iova, long expected, long replacement) {
      return peer.compareSwap(rkey, iova, expected, replacement);
    }

    @Override
    public void close() {}
  }
}
