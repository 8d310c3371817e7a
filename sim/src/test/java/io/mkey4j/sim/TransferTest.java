package io.mkey4j.sim;

import static org.assertj.core.api.Assertions.assertThat;

import io.mkey4j.verbs.internal.os.Libc;
import io.mkey4j.verbs.internal.os.LibcAbi;
import io.mkey4j.verbs.internal.seam.Peer;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.Random;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;

class TransferTest extends Fixture {
  @Test
  void anAccessNeedsTheTagThePdTheBoundsAndTheRight() {
    int key = pd.register(base, 16, -PAGE, 4).rkey();
    long iova = -PAGE;
    assertThat(device.read(key, iova, 16)).hasSize(16);
    assertThat(device.readLocal(key, iova + 15, 1)).hasSize(1);
    assertRefused("not a live key", () -> device.read(key ^ 1, iova, 1));
    assertRefused("outside", () -> device.read(key, iova - 1, 1));
    assertRefused("outside", () -> device.read(key, iova + 1, 16));
    assertRefused("outside", () -> device.read(key, 0, 1));
    assertRefused("lacks the right", () -> device.write(key, iova, new byte[1]));
    assertRefused("lacks the right", () -> device.writeLocal(key, iova, new byte[1]));
    assertRefused("lacks the right", () -> device.fetchAdd(key, iova, 1));
    Peer stranger = ((Peer.Source) device.newProtectionDomain()).openPeer();
    assertRefused("another protection domain", () -> stranger.read(key, iova, 1));
  }

  @Test
  void aKsmKeyCountsFromItsStartAndKeepsItsChildrensBounds() {
    int first = register(100, MIB - 100, ALL).lkey();
    int second = register(MIB, 2 * MIB + 2, ALL).lkey();
    int key = create(ksm(40, 3 * MIB + 32, first, second, second, second)).key();
    byte[] bytes = new byte[3 * MIB + 2 - 100];
    new Random(1).nextBytes(bytes);
    device.write(key, 140, bytes);
    assertThat(Libc.view(base + 100, bytes.length)).isEqualTo(ByteBuffer.wrap(bytes));
    assertThat(device.read(key, 140, bytes.length)).isEqualTo(bytes);

    assertRefused("outside", () -> device.read(key, 139, 1));
    assertRefused("outside", () -> device.write(key, 140, new byte[bytes.length + 1]));
    assertThat(Libc.view(base + 100, bytes.length)).isEqualTo(ByteBuffer.wrap(bytes));
  }

  @Test
  void aKlmKeyGathersPiecesOfAnySize() {
    int lkey = register(0, 8, ALL).lkey();
    int key = create(klm(7, 5, new Entry(2, lkey, base + 6), new Entry(3, lkey, base + 1))).key();
    device.writeLocal(key, 7, new byte[] {1, 2, 3, 4, 5});
    assertThat(device.readLocal(lkey, base, 8)).containsExactly(0, 3, 4, 5, 0, 0, 1, 2);
  }

  @Test
  void aRemoteRightIsNeededFromTheOuterKeyAndLocalWriteBelowIt() {
    int overLocal = create(ksm(base, 8, register(0, 8, 1).lkey())).key();
    device.write(overLocal, base, new byte[] {7});
    assertThat(device.read(overLocal, base, 1)).containsExactly(7);
    assertThat(device.warnings()).isEmpty();
    int wide = create(ksm(base, 8, register(0, 8, 4).lkey())).key();
    assertThat(device.warnings()).anyMatch(line -> line.contains("REMOTE_WRITE"));
    assertRefused("lacks the right", () -> device.write(wide, base, new byte[1]));
    int narrow = create(set(ksm(base, 8, register(0, 8, ALL).lkey()), 0x93, 1, 0)).key();
    assertRefused("lacks the right", () -> device.read(narrow, base, 1));
  }

  @Test
  void atomicsWorkOnOneAlignedWord() {
    int lkey = register(0, 64, ALL).lkey();
    int key =
        create(atomic(klm(0, 32, new Entry(12, lkey, base), new Entry(20, lkey, base + 32)))).key();
    IntStream.range(0, 1000).parallel().forEach(i -> device.fetchAdd(key, 0, 1));
    assertThat(device.compareSwap(key, 0, 1, 2)).isEqualTo(1000);
    assertThat(device.compareSwap(key, 0, 1000, -2)).isEqualTo(1000);
    assertThat(Libc.view(base, 8).order(ByteOrder.nativeOrder()).getLong()).isEqualTo(-2);
    for (long iova : new long[] {4, 8, 16}) {
      assertRefused("aligned", () -> device.fetchAdd(key, iova, 1));
    }
  }

  @Test
  void memoryThatWentAwayIsRefusedWithoutACrash() {
    int key = register(0, 2L * PAGE, ALL).rkey();
    protect(PAGE, LibcAbi.PROT_NONE);
    assertRefused("unmapped or protected", () -> device.read(key, base, PAGE + 1));
    assertRefused("unmapped or protected", () -> device.write(key, base + PAGE, new byte[1]));
    assertRefused("unmapped or protected", () -> device.fetchAdd(key, base + PAGE, 1));
  }
}
