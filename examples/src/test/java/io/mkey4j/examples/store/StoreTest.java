package io.mkey4j.examples.store;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.mkey4j.ksm.DomainStats;
import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.ksm.Settings;
import io.mkey4j.sim.SimulatedDevice;
import io.mkey4j.testkit.ChildJvm;
import io.mkey4j.testkit.ProcessResult;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.RemoteKey;
import io.mkey4j.verbs.internal.util.Threads;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.SplittableRandom;
import java.util.concurrent.CompletableFuture;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

class StoreTest {
  private static final InetAddress LOOPBACK = InetAddress.getLoopbackAddress();
  private static final Duration LONG = Duration.ofMinutes(10);
  private static final List<Integer> SIZES = List.of(64, 4097, 300_000, 4 << 20);

  private final List<SimulatedDevice> devices =
      Stream.generate(() -> SimulatedDevice.builder().build()).limit(3).toList();
  private final List<KeyDomain> domains =
      devices.stream()
          .map(each -> KeyDomain.on(each.protectionDomain(), Settings.defaults()))
          .toList();
  private final List<CompletableFuture<Void>> served = new ArrayList<>();

  @AfterEach
  void nothingIsLeft() {
    served.forEach(CompletableFuture::join);
    domains.forEach(KeyDomain::close);
    assertThat(devices)
        .allMatch(
            device ->
                device.liveRegions() + device.liveKeys() == 0 && device.violations().isEmpty());
  }

  @Test
  void whatIsPutOnOneCardIsGotOnTheOtherWithNoRegistrationForEachRequest() throws IOException {
    StoreServer server = new StoreServer(domains.subList(0, 2), LONG);
    try (StoreClient first = connect(server, 0);
        StoreClient second = connect(server, 1)) {
      exchange(first, second);
      exchange(second, first);
      long regions = devices.get(1).regionsCreated();
      for (int i = 0; i < 100; i++) {
        assertThat(second.get("size 4097")).hasSize(4097);
      }
      assertThat(devices.get(1).regionsCreated()).isEqualTo(regions);
      assertThat(first.get("absent")).isEmpty();
    }
  }

  @Test
  void aClientThatStallsHoldingAKeyLosesItAndStoresNothing() throws IOException {
    StoreServer server = new StoreServer(domains.subList(0, 2), Duration.ofSeconds(3));
    try (StoreClient stalled = connect(server, 1)) {
      RemoteKey key = stalled.beginPut("half", 64);
      devices.get(1).write(key.rkey(), key.iova(), new byte[32]);
      served.get(0).join();
      assertThatThrownBy(() -> devices.get(1).write(key.rkey(), key.iova(), new byte[1]))
          .isInstanceOf(RdmaException.class);
    }
    assertThat(domains.get(0).stats().expiredScopes()).isOne();
    assertThat(domains.get(0).stats().pools().get(0).liveBuffers()).isZero();
    assertThat(domains.get(1).stats().connections().open()).isZero();
  }

  @Test
  void aReplacedValueStaysForWhoeverIsReadingIt() throws IOException {
    StoreServer server = new StoreServer(domains.subList(0, 2), LONG);
    try (StoreClient writer = connect(server, 0);
        StoreClient reader = connect(server, 1)) {
      writer.put("name", value(64));
      RemoteKey key = reader.beginGet("name");
      writer.put("name", new byte[64]);
      writer.put("next", new byte[64]);
      assertThat(devices.get(1).read(key.rkey(), key.iova(), 64)).isEqualTo(value(64));
    }
  }

  @Test
  @Tag("softroce")
  void aClientProcessUsesTwoCardsAndDiesHoldingAKey() throws Exception {
    shell(
        "ip link add second type dummy && ip addr add 198.51.100.1/24 dev second && ip link set"
            + " second up && rdma link add rxe1 type rxe netdev second");
    try (KeyDomain first = KeyDomain.open("rxe0");
        KeyDomain second = KeyDomain.open("198.51.100.1");
        ServerSocket listener = new ServerSocket(0, 2, LOOPBACK)) {
      StoreServer server = new StoreServer(List.of(first, second), LONG);
      for (int i = 0; i < 2; i++) {
        serveOne(server, listener);
      }
      ProcessResult client = ChildJvm.of(DyingClient.class, "" + listener.getLocalPort()).run();
      assertThat(client.exitCode()).as(client.stderr()).isEqualTo(DyingClient.DIED);
      served.forEach(CompletableFuture::join);

      DomainStats stats = second.stats();
      assertThat(stats.keysRevoked().count())
          .isEqualTo(2L * SIZES.size() + 1)
          .isEqualTo(stats.keysMade().count());
      assertThat(stats.regions()).isLessThanOrEqualTo(first.stats().pools().get(0).arenas());
      assertThat(first.stats().pools().get(0).liveBuffers()).isEqualTo(SIZES.size());
    } finally {
      shell("rdma link delete rxe1; ip link delete second");
    }
  }

  static final class DyingClient {
    static final int DIED = 9;

    public static void main(String[] arguments) throws IOException {
      int port = Integer.parseInt(arguments[0]);
      StoreClient first = new StoreClient(new Socket(LOOPBACK, port), 0, KeyDomain.open("rxe0"));
      StoreClient second = new StoreClient(new Socket(LOOPBACK, port), 1, KeyDomain.open("rxe1"));
      exchange(first, second);
      exchange(second, first);
      second.beginPut("half", 64);
      Runtime.getRuntime().halt(DIED);
    }
  }

  private static void exchange(StoreClient writer, StoreClient reader) throws IOException {
    for (int size : SIZES) {
      byte[] value = value(size);
      value[0] = (byte) writer.hashCode();
      writer.put("size " + size, value);
      assertThat(Arrays.mismatch(reader.get("size " + size), value)).isEqualTo(-1);
    }
  }

  private static byte[] value(int size) {
    byte[] bytes = new byte[size];
    new SplittableRandom(size).nextBytes(bytes);
    return bytes;
  }

  private StoreClient connect(StoreServer server, int card) throws IOException {
    try (ServerSocket listener = new ServerSocket(0, 1, LOOPBACK)) {
      serveOne(server, listener);
      return new StoreClient(new Socket(LOOPBACK, listener.getLocalPort()), card, domains.get(2));
    }
  }

  private void serveOne(StoreServer server, ServerSocket listener) {
    served.add(
        CompletableFuture.runAsync(
            () -> {
              try {
                server.serve(listener.accept());
              } catch (IOException e) {
                throw new UncheckedIOException(e);
              }
            },
            work -> Threads.daemon("server", work).start()));
  }

  private static void shell(String script) {
    ProcessResult result = ProcessResult.of(new ProcessBuilder("sh", "-c", script), LONG);
    assertThat(result.exitCode()).as(result.stderr()).isZero();
  }
}
