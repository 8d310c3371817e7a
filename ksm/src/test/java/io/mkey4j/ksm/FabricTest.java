package io.mkey4j.ksm;

import static org.assertj.core.api.Assertions.assertThat;

import com.sun.jna.NativeLibrary;
import io.mkey4j.ksm.internal.settings.DeviceName;
import io.mkey4j.sim.SimulatedDevice;
import io.mkey4j.testkit.ProcessResult;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.Completion;
import io.mkey4j.verbs.Connection;
import io.mkey4j.verbs.RdmaException.Reason;
import io.mkey4j.verbs.internal.seam.Endpoint;
import java.io.IOException;
import java.net.InetAddress;
import java.net.UnknownHostException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** Ports, addresses and paths, on the stand-in's InfiniBand port 1 and RoCE port 2. */
class FabricTest extends OnRig {
  private static final Duration PATIENCE = Duration.ofMinutes(1);

  // A path is its port, GID index, P_Key, service level, traffic class, timeout and retries.
  @ParameterizedTest
  @Tag("standin")
  @CsvSource({
    "mlx5_0, verbs.pkey=auto, 1 0 65535 0 0 18 7",
    "mlx5_0:2, verbs.pkey=auto, 2 3 65535 0 106 18 7",
    "198.51.100.1, verbs.pkey=auto, 2 5 65535 0 106 18 7",
    "2001:db8::1, verbs.traffic_class=0, 2 7 65535 0 0 18 7",
    "127.0.0.1, verbs.pkey=0x7fff, 1 0 65535 0 0 18 7",
    "mlx5_0:2, verbs.gid_index=2, 2 2 65535 0 0 18 7",
    "mlx5_0, verbs.service_level=3 verbs.traffic_class=162 verbs.ack_timeout_ms=60 verbs.retries=2,"
        + " 1 0 65535 3 162 14 2"
  })
  void theDevicesNameAndTheSettingsChooseAPathThatMovesBytes(
      String device, String options, String path) {
    Settings settings = PLAIN.withStrict("verbs.device", device);
    for (String option : options.split(" ", -1)) {
      settings = settings.withStrict(option.split("=", 2)[0], option.split("=", 2)[1]);
    }
    rig();
    KeyDomain domain = closing(KeyDomain.open(settings));
    Connection connection = toItself(Connection.builder(domain.protectionDomain()));

    assertThat(pathOf(connection)).isEqualTo(path);
    copy(domain, connection, 100).check();
  }

  @Test
  @Tag("standin")
  void aBuilderOverridesTheSettings() {
    KeyDomain domain =
        domain(PLAIN.withStrict("verbs.service_level", "3").withStrict("verbs.retries", "1"));
    Connection connection =
        toItself(
            Connection.builder(domain.protectionDomain())
                .port(2)
                .serviceLevel(5)
                .trafficClass(8)
                .ackTimeout(Duration.ofSeconds(4)));

    assertThat(pathOf(connection)).isEqualTo("2 3 65535 5 8 20 1");
  }

  @Test
  @Tag("standin")
  void limitedMembersGetNoAnswerAndAMissingPartitionIsNamed() {
    KeyDomain domain = domain(PLAIN);
    Connection.Builder builder = Connection.builder(domain.protectionDomain());

    failure(Reason.TIMEOUT, copy(domain, toItself(builder.pkey(0x8002)), 8)::check);
    assertThat(failure(Reason.UNAVAILABLE, builder.pkey(0x8003)::open))
        .hasMessageContainingAll("no partition 0x8003", "ports/1/pkeys");
  }

  @ParameterizedTest
  @Tag("standin")
  @CsvSource({"1, 13", "1, 31", "2, 31"})
  void aWrongLidOrGidGetsNoAnswer(int port, int damagedByte) {
    KeyDomain domain = domain(PLAIN);
    Connection connection =
        closing(Connection.builder(domain.protectionDomain()).port(port).open());
    byte[] address = connection.address();
    address[damagedByte]++;
    connection.connect(address);

    failure(Reason.TIMEOUT, copy(domain, connection, 8)::check);
  }

  @Test
  @Tag("standin")
  void aSlowNeighbourIsWaitedForWithinABound() {
    KeyDomain domain = domain(PLAIN);
    Connection.Builder builder = Connection.builder(domain.protectionDomain()).port(2);

    rig().set("NO_NEIGHBOUR", 3);
    copy(domain, toItself(builder), 8).check();
    rig().set("NO_NEIGHBOUR", 100);
    assertThat(failure(Reason.TIMEOUT, () -> toItself(builder)))
        .hasMessageContainingAll("peer's address", "ETIMEDOUT");
  }

  @Test
  @Tag("standin")
  void aPortThatStatesNoLargestMessageStillMovesLongTransfers() {
    rig().set("MAX_MESSAGE", 0);
    KeyDomain domain = domain(PLAIN);

    copy(domain, toItself(Connection.builder(domain.protectionDomain())), 17 * MIB).check();
  }

  @ParameterizedTest
  @Tag("standin")
  @CsvSource({"NO_QUEUES, EOPNOTSUPP, UNSUPPORTED", "NO_GIDS, with a GID, UNAVAILABLE"})
  void aDeviceThatOnlyMakesKeysSaysSo(String flaw, String cause, Reason reason) {
    assertThat(KeyDomain.probe().connects()).isTrue();
    rig().set(flaw, 1);

    Probe probe = KeyDomain.probe();

    assertThat(List.of(probe.usable(), probe.connects())).containsExactly(true, false);
    assertThat(probe.explain()).contains("it makes keys, but cannot connect", cause);
    failure(reason, () -> Connection.open(rig().pd()));
  }

  @Test
  @Tag("standin")
  void anAddressOfNoCardIsAnsweredWithThoseThatThereAre() throws UnknownHostException {
    InetAddress other = InetAddress.getByName("203.0.113.9");

    assertThat(failure(Reason.NO_SUCH_DEVICE, () -> KeyDomain.open(other)))
        .hasMessageContainingAll("203.0.113.9", "mlx5_0 [", "192.0.2.1", "127.0.0.1");
  }

  @Test
  @Tag("standin")
  void aDriverThatAddsRemoteWriteServesOnlyTrustedPeers() {
    rig().set("VENDOR", 0x1ded);

    assertThat(failure(Reason.UNSUPPORTED, () -> domain(PLAIN)))
        .hasMessageContainingAll("compat_mode", "ksm.trust_peers");
    assertThat(domain(PLAIN.withStrict("ksm.trust_peers", "yes")).allocate(8, RW).length())
        .isEqualTo(8);
  }

  @ParameterizedTest
  @Tag("standin")
  @CsvSource({"0x626d74, siw", "0x15ad, PVRDMA"})
  void aDriverThatIgnoresAnIovaGetsTheMemorysOwnAddress(int vendor, String name) {
    rig().set("NO_DEVX", 1);
    rig().set("VENDOR", vendor);
    KeyDomain domain = domain(PLAIN);
    PooledBuffer buffer = closing(closing(domain.pool(Access.REMOTE_WRITE)).take(100));

    assertThat(buffer.remote().iova()).isEqualTo(buffer.address());
    assertThat(domain.missingCapability(KeyKind.FLUSH).orElseThrow()).contains(name);
    Request request = Request.of(untouched(MIB).address(), 8, Access.REMOTE_WRITE).iova(0);
    assertThat(failure(Reason.UNSUPPORTED, () -> domain.register(request)))
        .hasMessageContaining(name);
  }

  @Test
  @Tag("standin")
  void aDriverWhoseReadsOutliveTheirKeysLetsOnlyTrustedPeersRead(@TempDir Path folder)
      throws IOException {
    rig().set("NO_DEVX", 1);
    rig().set("VENDOR", 0x626d74);
    KeyDomain domain = domain(PLAIN);
    PooledBuffer buffer = closing(closing(domain.pool(RW)).take(8));
    Lease block =
        closing(domain.files().acquire(Files.write(folder.resolve("file"), new byte[8]), 0, 8));
    long address = untouched(MIB).address();
    Lease cached = closing(domain.cache().acquire(address, 8, RW));
    List<Runnable> reads =
        List.of(
            buffer::remote,
            buffer::rkey,
            () -> buffer.grant(Access.REMOTE_READ),
            block::remote,
            cached::remote,
            () -> domain.allocate(8, Access.REMOTE_READ),
            () -> domain.register(address, 8, RW));

    reads.forEach(
        call ->
            assertThat(failure(Reason.UNSUPPORTED, call))
                .hasMessageContainingAll("siw", "ksm.trust_peers=yes"));

    assertThat(buffer.lkey()).isNotZero();
    write(buffer.grant(Access.REMOTE_WRITE), 0, (byte) 42);
    assertThat(buffer.view().get(0)).isEqualTo((byte) 42);
    KeyDomain trusting = domain(PLAIN.withStrict("ksm.trust_peers", "yes"));
    assertThat(read(closing(trusting.allocate(8, RW)), 0, 1)).containsExactly(0);
  }

  @Test
  @Tag("softroce")
  void theFirstRoutableAddressIsTheDefaultAndAnyOpensItsCard() throws Exception {
    List<String> added = List.of("169.254.7.7/16", "198.51.100.1/24");
    added.forEach(address -> ip("add", address));
    closing(() -> added.forEach(address -> ip("del", address)));
    InetAddress later = InetAddress.getByName("198.51.100.1");
    // The kernel adds a GID some time after its address.
    collectUntil(
        () -> KeyDomain.probe().devices().get(0).ports().get(0).addresses().contains(later));

    KeyDomain domain = closing(KeyDomain.open(later));
    Connection chosen = toItself(Connection.builder(domain.protectionDomain()));

    assertThat(chosen.address()).endsWith(later.getAddress());
    copy(domain, chosen, 8).check();
    assertThat(closing(Connection.open(rig().pd())).address()).endsWith(192, 0, 2, 1);
  }

  @ParameterizedTest
  @CsvSource({
    "192.0.2.1, true",
    "fd00::1, true",
    "[fd00::1], true",
    "fe80:0:0:0:0:0:0:1%eth0, true",
    "::1, true",
    "mlx5_0:1, false",
    "192.0.2.256, false",
    "10.1, false",
    "beef:1, false",
    "a:b:c, false",
    "localhost, false"
  })
  void onlyALiteralAddressNamesADeviceByAddress(String text, boolean isAddress) {
    assertThat(DeviceName.asAddress(text).isPresent()).isEqualTo(isAddress);
  }

  @Test
  void aVerbThatTheDeviceLacksIsUnsupported() {
    simulate(SimulatedDevice.builder().chosenIova(false));
    Request request = Request.of(untouched(MIB).address(), 8, RW).iova(0);

    failure(Reason.UNSUPPORTED, () -> domain(PLAIN).register(request));
  }

  private Connection toItself(Connection.Builder builder) {
    Connection connection = closing(builder.open());
    connection.connect(connection.address());
    return connection;
  }

  /** Reads a range into another, and compares them if that succeeds. */
  private static Completion copy(KeyDomain domain, Connection connection, int length) {
    try (OwnedMemory source = domain.allocate(length, RW);
        OwnedMemory target = domain.allocate(length, RW)) {
      source.view().put(length - 1, (byte) 42);
      connection.read(1, source.remote(), target, 0);
      Completion completion = connection.await(PATIENCE).get(0);
      assertThat(target.view().get(length - 1))
          .isEqualTo((byte) (completion.failure().isEmpty() ? 42 : 0));
      return completion;
    }
  }

  private static String pathOf(Connection connection) {
    int[] path = new int[7];
    Object[] arguments = {Endpoint.decode(connection.address()).number(), path};
    assertThat(NativeLibrary.getProcess().getFunction("standin_path").invokeInt(arguments))
        .isZero();
    return IntStream.of(path).mapToObj(String::valueOf).collect(Collectors.joining(" "));
  }

  private static void ip(String verb, String address) {
    ProcessResult result =
        ProcessResult.of(new ProcessBuilder("ip", "addr", verb, address, "dev", "rdma0"), PATIENCE);
    assertThat(result.exitCode()).as(result.stderr()).isZero();
  }
}
