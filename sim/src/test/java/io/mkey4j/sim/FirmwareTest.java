package io.mkey4j.sim;

import static io.mkey4j.verbs.internal.os.LibcAbi.*;
import static org.assertj.core.api.Assertions.assertThat;

import io.mkey4j.mlx5.internal.command.DevxChannel;
import io.mkey4j.verbs.internal.ibv.VerbsAbi;
import io.mkey4j.verbs.internal.os.Libc;
import io.mkey4j.verbs.internal.seam.Mr;
import io.mkey4j.verbs.internal.seam.Peer;
import java.util.Arrays;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class FirmwareTest extends Fixture {
  private int child() {
    return register(0, MIB, ALL).lkey();
  }

  @ParameterizedTest
  @CsvSource({
    "0x96, 2, 1, 3, access mode",
    "0x83, 3, 1, 3, access mode",
    "0x81, 1, 1, 3, only together",
    "0x90, 1, 1, 3, only together",
    "0x82, 1, 1, 3, reserved",
    "0x87f, 1, 1, 3, reserved",
    "0x25a, 1, 1, 3, reserved",
    "0xa0, 24, 0, 3, qpn",
    "0xe8, 24, 0x12, 5, pdn",
    "0x100, 64, -4, 3, wraps",
    "0x140, 64, 0, 3, empty",
    "0x140, 64, 0x100001, 3, overruns",
    "0x220, 32, 4, 3, translation sizes",
    "0x25b, 5, 11, 3, entity size is below",
    "0x880, 32, 0, 3, byte_count",
    "0x880, 32, 4096, 3, not the entity size",
    "0x8b8, 8, 0, 5, no live key",
    "0x48, 24, 0xefffff, 10, reserved range",
    "0x48, 24, 0xf01000, 10, reserved range"
  })
  void oneWrongFieldIsRefused(int offset, int width, long value, int status, String why) {
    byte[] in = ksm(base, MIB, child());
    create(in);
    assertStatus(set(in, offset, width, value), status, why);
  }

  @Test
  void theKernelRefusesMalformedCommands() {
    byte[] in = ksm(base, 8, child());
    assertErrno(EINVAL, () -> devx.general(in, new byte[16]));
    assertErrno(EINVAL, () -> devx.create(in, new byte[15]));
    assertErrno(EINVAL, () -> create(Arrays.copyOf(in, 79)));
    assertErrno(EINVAL, () -> create(set(in.clone(), 0x20, 16, 1)));
    assertStatus(Arrays.copyOf(in, 80), 0x50, "header");
    assertStatus(Arrays.copyOf(in, in.length + 16), 0x50, "entry count");
  }

  @Test
  void theListIsLimitedByTheIoctlAndByTheDevice() {
    int[] lkeys = new int[4079];
    Arrays.fill(lkeys, child());
    assertErrno(EINVAL, () -> create(ksm(base, 8, lkeys)));
    create(ksm(base, 8, Arrays.copyOf(lkeys, 4078)));
    assertStatus(ksm(base, 8), 3, "list is empty");
    use(SimulatedDevice.builder().maxListEntries(2));
    int child = child();
    create(ksm(base, 8, child, child));
    assertStatus(ksm(base, 8, child, child, child), 3, "too long");
  }

  @Test
  void aKlmListMustBePaddedWithZerosInEitherKnownForm() {
    Entry entry = new Entry(8, child(), base);
    create(klm(0, 8, entry));
    create(set(klm(0, 8, entry), 0x300, 32, 1));
    assertStatus(list(0, 8, 1, entry), 3, "not padded");
    assertStatus(list(0, 8, 8, entry), 3, "byte_count");
    assertStatus(set(klm(0, 8, entry, entry), 0x300, 32, 1), 3, "padding is not zero");
  }

  @Test
  void aShiftedWindowNeedsASpareEntry() {
    int child = child();
    assertStatus(ksm(base + 40, MIB, child), 3, "overruns");
    create(ksm(base + 40, MIB, child, child));
  }

  @Test
  void anAtomicKeyNeedsAlignedStrictAtomicChildren() {
    assertStatus(atomic(klm(0, 32, new Entry(32, child(), base + 8))), 3, "multiple of 32");
    assertStatus(atomic(ksm(base, 32, register(0, 32, 7).lkey())), 3, "lacks the atomic");
    int relaxed = register(0, 32, ALL | VerbsAbi.ACCESS_RELAXED_ORDERING).lkey();
    assertStatus(atomic(ksm(base, 32, relaxed)), 3, "relaxed");
    create(atomic(ksm(base, 32, child())));
    assertThat(device.warnings()).isEmpty();
    create(atomic(ksm(base, 33, child())));
    assertThat(device.warnings()).singleElement().asString().contains("length 0x21");
  }

  @Test
  void childrenAreInTheSamePd() {
    int foreign = child();
    use(device.newProtectionDomain());
    assertStatus(ksm(base, 8, foreign), 5, "another PD");
  }

  @Test
  void keysNestFourDeep() {
    int key = child();
    for (int depth = 0; depth < 4; depth++) {
      key = create(ksm(base, 8, key)).key();
    }
    device.write(key, base, new byte[] {9});
    assertThat(Libc.view(base, 1).get()).isEqualTo((byte) 9);
    assertStatus(ksm(base, 8, key), 8, "too deep");
  }

  @Test
  void aChosenIndexMustBeFree() {
    byte[] in = set(ksm(base, 8, child()), 0x48, 24, 0xf00fff);
    Made made = create(in);
    assertThat(made.key()).isEqualTo(0xf00fff05);
    assertStatus(in, 6, "taken");
    made.handle().destroy();
    assertThat(create(in).key()).isEqualTo(made.key());
  }

  @Test
  void releasingAChildIsAViolationAndItsEntryThenReachesOtherMemory() {
    Mr mr = register(0, 8, ALL);
    int key = create(ksm(base, 8, mr.lkey())).key();
    mr.release();
    assertThat(device.violations()).singleElement().asString().contains("under a live key");
    pd.register(base + PAGE, 8, base, ALL);
    device.write(key, base, new byte[] {9});
    assertThat(Libc.view(base + PAGE, 1).get()).isEqualTo((byte) 9);
  }

  @Test
  void anAliasNeedsAnExportAndDiesWithIt() {
    Made made = create(ksm(base, 8, child()));
    DevxChannel exporter = devx;
    use(device.newProtectionDomain());
    assertStatus(importing(made.key(), 0), 5, "no export");
    assertErrno(EREMOTEIO, () -> devx.general(exporting(made.key()), new byte[16]));
    exporter.general(exporting(made.key()), new byte[16]);
    assertStatus(importing(made.key(), 41), 5, "no export");
    assertStatus(set(importing(made.key(), 42), 0x80, 16, 8), 5, "no export");

    byte[] out = new byte[80];
    devx.create(importing(made.key(), 42), out);
    int alias = (int) get(out, 0x40, 32) << 8;
    Peer peer = ((Peer.Source) pd).openPeer();
    peer.write(alias | 1, base, new byte[] {9});
    assertThat(peer.read(alias | 2, base, 1)).containsExactly(9);

    made.handle().destroy();
    assertRefused("exporter", () -> peer.read(alias, base, 1));
    assertThat(device.violations()).isEmpty();
  }

  @Test
  void capabilitiesSitWhereTheHeadersPutThem() {
    assertThat(capabilities())
        .containsExactly(1, 16, 4, 24, 7, 1, 0, 3, 60, 12, 1, 12, 0xf00000, 0x100, 4);
    use(
        SimulatedDevice.builder()
            .devx(false)
            .ksm(false)
            .maxListEntries(8)
            .atomics(false)
            .atomicKsm(false)
            .symmetricKeys(false)
            .exportedKeys(false));
    assertThat(capabilities()).containsExactly(0, 3, 4, 24, 7, 0, 1, 0, 0, 12, 0, 0, 0, 0, 0);
  }

  @Test
  void aCapabilityThatIsOffCannotBeUsed() {
    use(
        SimulatedDevice.builder()
            .ksm(false)
            .atomicKsm(false)
            .symmetricKeys(false)
            .exportedKeys(false));
    byte[] klm = klm(0, 32, new Entry(32, child(), base));
    int key = create(klm).key();
    assertStatus(ksm(base, 8, child()), 3, "no KSM");
    assertStatus(atomic(klm.clone()), 3, "no indirect atomic");
    assertStatus(set(klm, 0x48, 24, 0xf00000), 10, "reserved range");
    assertErrno(EREMOTEIO, () -> devx.general(exporting(key), new byte[16]));
    assertStatus(importing(key, 42), 2, "cannot be created");
    use(SimulatedDevice.builder().devx(false));
    assertErrno(EINVAL, () -> create(ksm(base, 8, child())));
  }

  private long[] capabilities() {
    int[][] fields = {
      {1, 0x108, 1},
      {1, 0x11a, 6},
      {1, 0x100, 8},
      {1, 0xea, 6},
      {1, 0x30, 16},
      {1, 0x21e, 1},
      {1, 0x208, 1},
      {7, 0x90, 16},
      {7, 0xb0, 16},
      {0x41, 0x1ab, 5},
      {0x41, 0x3c0, 1},
      {0x41, 0x3c2, 6},
      {0x41, 0x3c8, 24},
      {0x41, 0xe0, 32},
      {0x41, 0x100, 64}
    };
    return Arrays.stream(fields)
        .mapToLong(field -> capability(field[0], field[1], field[2]))
        .toArray();
  }

  private long capability(int opMod, int offset, int width) {
    byte[] out = new byte[4112];
    devx.general(set(set(new byte[16], 0, 16, 0x100), 0x30, 16, opMod), out);
    return get(out, 0x80 + offset, width);
  }

  private static byte[] exporting(int key) {
    byte[] in = set(new byte[64], 0, 16, 0xb16);
    set(in, 0x90, 16, 0xff01);
    set(in, 0xa0, 32, key >>> 8);
    return set(in, 63 * 8, 8, 42);
  }

  private byte[] importing(int key, int secret) {
    byte[] in = set(new byte[80], 0, 16, 0xa00);
    set(in, 0x30, 16, 0xff01);
    set(in, 0x60, 1, 1);
    set(in, 0x80, 16, 7);
    set(in, 0xa0, 32, key >>> 8);
    set(in, 0x200, 32, devx.pdn());
    return set(in, 63 * 8, 8, secret);
  }
}
