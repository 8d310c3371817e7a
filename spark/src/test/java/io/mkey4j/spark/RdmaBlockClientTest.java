package io.mkey4j.spark;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIOException;

import io.mkey4j.ksm.BufferPool;
import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.ksm.Settings;
import io.mkey4j.ksm.SharedBuffer;
import io.mkey4j.sim.SimulatedDevice;
import io.mkey4j.spark.Fallbacks.Kind;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.Connection;
import java.io.IOException;
import java.io.InputStream;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.atomic.LongAdder;
import java.util.function.BooleanSupplier;
import java.util.function.Consumer;
import org.apache.spark.SecurityManager;
import org.apache.spark.SparkConf;
import org.apache.spark.network.buffer.FileSegmentManagedBuffer;
import org.apache.spark.network.buffer.ManagedBuffer;
import org.apache.spark.network.buffer.NioManagedBuffer;
import org.apache.spark.network.shuffle.BlockFetchingListener;
import org.apache.spark.network.shuffle.BlockStoreClient;
import org.apache.spark.network.shuffle.DownloadFileManager;
import org.apache.spark.network.util.MapConfigProvider;
import org.apache.spark.network.util.TransportConf;
import org.apache.spark.rpc.RpcEnv;
import org.apache.spark.scheduler.SparkListenerExecutorRemoved;
import org.apache.spark.storage.ShuffleBlockId;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.Parameter;
import org.junit.jupiter.params.ParameterizedClass;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;
import scala.Option;

/** One reader and its peers over Spark's RPC. Each byte of a block says who served it. */
@Tag("spark")
@ParameterizedClass(name = "spark.authenticate={0}")
@ValueSource(booleans = {false, true})
class RdmaBlockClientTest {
  private static final Duration PATIENCE = Duration.ofMinutes(1);
  private static final String[] BLOCKS = {"shuffle_0_0_2", "shuffle_0_0_0", "shuffle_0_0_1"};
  private static final String BY_SPARK = "SSS";

  @Parameter boolean authenticate;
  @TempDir Path folder;

  private final SimulatedDevice device = SimulatedDevice.builder().build();
  private final Directory directory = new Directory();
  private final Fallbacks fallbacks = new Fallbacks();
  private final Deque<Runnable> closers = new ArrayDeque<>();
  private final SparkConf conf = new SparkConf().set("spark.authenticate.secret", "test");
  private KeyDomain reader;
  private Fetcher fetcher;
  private BlockStoreClient sparks = new SparksOwn();

  @BeforeEach
  void configure() {
    conf.set("spark.authenticate", "" + authenticate);
  }

  @AfterEach
  void nothingIsLeft() {
    closers.forEach(Runnable::run);
    assertThat(device.violations()).isEmpty();
    assertThat(device.liveRegions() + device.liveKeys()).isZero();
  }

  @ParameterizedTest
  @CsvSource({"true, auto, 0", "true, created, 1", "false, auto, 2"})
  void aBatchCostsFirmwareTheFewestKeysAndLeavesNone(boolean ksm, String grants, long made)
      throws IOException {
    conf.set("spark.mkey4j.ksm.grants", grants);
    SimulatedDevice card = SimulatedDevice.builder().ksm(ksm).build();
    Server server = new Server("A", 0, card).listedAs("1");
    RdmaBlockClient client = client(PATIENCE);
    assertThat(fetch(client, "1").join()).isEqualTo("AAA");
    await(() -> server.domain.stats().scopes() == 0);
    long before = card.keysCreated() + card.regionsCreated();
    long live = card.liveKeys() + card.liveRegions();

    assertThat(fetch(client, "1").join()).isEqualTo("AAA");

    // One block is empty.
    assertThat(card.keysCreated() + card.regionsCreated() - before).isEqualTo(made);
    await(
        () -> server.domain.stats().scopes() == 0 && card.liveKeys() + card.liveRegions() <= live);
  }

  @Test
  void aPortThatAnotherApplicationHasTakenGivesNoneOfItsBytes() throws IOException {
    Server departed = new Server("A", 0, device).listedAs("1");
    int port = departed.stop();
    Server neighbour = new Server("B", port, device);
    assertThat(neighbour.rpc.address().port()).isEqualTo(port);

    assertThat(fetch(client(PATIENCE), "1").join()).isEqualTo(BY_SPARK);
    assertThat(neighbour.asked).containsExactly(BlockServer.CONNECT);
    assertThat(neighbour.domain.stats().connections().open()).isZero();
  }

  @Test
  void theReaderChecksWhoAnsweredToo() throws IOException {
    Server neighbour = new Server("B", 0, device);
    neighbour.before =
        message -> {
          if (message[0].equals(BlockServer.CONNECT)) {
            message[2] = "B";
          }
        };
    list("1", neighbour.rpc.address().port(), "A");

    assertThat(fetch(client(PATIENCE), "1").join()).isEqualTo(BY_SPARK);
    await(() -> neighbour.domain.stats().connections().open() == 0);
  }

  @Test
  void anExecutorThatHasLeftIsNotAskedAtAll() throws IOException {
    Server server = new Server("A", 0, device).listedAs("1");
    directory.onExecutorRemoved(new SparkListenerExecutorRemoved(0, "1", "idle"));

    assertThat(fetch(client(PATIENCE), "1").join()).isEqualTo(BY_SPARK);
    assertThat(server.asked).isEmpty();
  }

  @Test
  void aPeerThatDiesUnderAReadCostsNoFailureAndIsThenLeftAlone() throws IOException {
    Server server = new Server("A", 0, device).listedAs("1");
    RdmaBlockClient client = client(PATIENCE);
    assertThat(fetch(client, "1").join()).isEqualTo("AAA");
    device.cutConnections();

    for (int batch = 0; batch < 5; batch++) {
      assertThat(fetch(client, "1").join()).isEqualTo(BY_SPARK);
    }
    assertThat(server.asked)
        .containsOnlyOnce(BlockServer.CONNECT)
        .filteredOn(BlockServer.LOCATE::equals)
        .hasSize(2);
    assertThat(List.of(fallbacks.count(Kind.READ), fallbacks.count(Kind.PEER)))
        .containsExactly(1L, 4L);
  }

  @Test
  void slowPeersDelayOnlyTheirOwnBlocks() throws IOException {
    CompletableFuture<Boolean> wake = new CompletableFuture<>();
    new Server("A", 0, device).listedAs("1").before = message -> wake.join();
    new Server("B", 0, device).listedAs("2").before = message -> wake.join();
    new Server("C", 0, device).listedAs("3");
    closers.push(() -> wake.complete(true));
    RdmaBlockClient client = client(PATIENCE);
    List<CompletableFuture<String>> slow =
        List.of(fetch(client, "1"), fetch(client, "1"), fetch(client, "2"));

    assertThat(fetch(client, "3").join()).isEqualTo("CCC");
    assertThat(slow).noneMatch(CompletableFuture::isDone);
    wake.complete(true);
    assertThat(slow).map(CompletableFuture::join).containsExactly("AAA", "AAA", "BBB");
  }

  @Test
  void aPeerThatIsTooSlowIsLeftToSparkAndTriedAgainLater() throws IOException {
    CompletableFuture<Boolean> wake = new CompletableFuture<>();
    new Server("A", 0, device).listedAs("1").before = message -> wake.join();
    closers.push(() -> wake.complete(true));
    RdmaBlockClient client = client(Duration.ofMillis(500));

    assertThat(fetch(client, "1").join()).isEqualTo(BY_SPARK);
    wake.complete(true);
    await(() -> fetch(client, "1").join().equals("AAA"));
  }

  @Test
  void batchesThatWaitWhenTheExecutorStopsGoToSpark() throws IOException {
    CompletableFuture<Boolean> wake = new CompletableFuture<>();
    new Server("A", 0, device).listedAs("1").before = message -> wake.join();
    closers.push(() -> wake.complete(true));
    RdmaBlockClient client = client(PATIENCE);
    List<CompletableFuture<String>> waiting =
        List.of(fetch(client, "1"), fetch(client, "1"), fetch(client, "2"));

    fetcher.close();
    assertThat(waiting).map(CompletableFuture::join).containsOnly(BY_SPARK);
  }

  @Test
  void aBlockOutlastsItsPoolButNotItsRelease() throws IOException {
    try (KeyDomain domain = KeyDomain.on(device.protectionDomain(), Settings.load())) {
      BufferPool pool = domain.pool(Access.LOCAL_WRITE);
      SharedBuffer buffer = SharedBuffer.take(pool, 3);
      buffer.buffer().view().put(new byte[] {1, 2, 3});
      FetchedBlock block = new FetchedBlock(buffer);
      InputStream in = block.createInputStream();
      pool.close();
      assertThat(in.readNBytes(2)).containsExactly(1, 2);
      block.release();
      assertThatIOException().isThrownBy(in::read);
      assertThatIOException().isThrownBy(in::readAllBytes);
    }
  }

  @Test
  void aReaderThatIsSlowToConnectDelaysNoOther() throws IOException {
    CompletableFuture<Boolean> reached = new CompletableFuture<>();
    CompletableFuture<Boolean> wake = new CompletableFuture<>();
    new Server("A", 0, device).listedAs("1").before =
        message -> {
          if (reached.complete(true)) {
            wake.join();
          }
        };
    closers.push(() -> wake.complete(true));
    CompletableFuture<String> slow = fetch(client(PATIENCE), "1");
    reached.join();

    assertThat(fetch(client(PATIENCE), "1").join()).isEqualTo("AAA");

    wake.complete(true);
    assertThat(slow.join()).isEqualTo("AAA");
  }

  @Test
  void whenSparksFetchThrowsEachBlockIsToldOf() {
    sparks =
        new SparksOwn() {
          @Override
          public void fetchBlocks(
              String host,
              int port,
              String executorId,
              String[] blockIds,
              BlockFetchingListener listener,
              DownloadFileManager files) {
            throw new OutOfMemoryError("direct memory");
          }
        };
    List<String> failed = new CopyOnWriteArrayList<>();

    client(PATIENCE)
        .fetchBlocks(
            "127.0.0.1",
            0,
            "absent",
            BLOCKS,
            new BlockFetchingListener() {
              @Override
              public void onBlockFetchSuccess(String id, ManagedBuffer data) {}

              @Override
              public void onBlockFetchFailure(String id, Throwable failure) {
                failed.add(id);
              }
            },
            null);

    await(() -> failed.size() == BLOCKS.length);
    assertThat(failed).containsExactly(BLOCKS);
  }

  @Test
  void eachEndReleasesTheQueuePairOfASilentOther() throws IOException {
    Server server = new Server("A", 0, device).listedAs("1");
    RdmaBlockClient client = client(Duration.ofMillis(200));
    await(() -> fetch(client, "1").join().equals("AAA"));
    server.server.endIdle(PATIENCE);
    assertThat(server.domain.stats().connections().open()).isOne();

    server.server.endIdle(Duration.ZERO);

    assertThat(server.domain.stats().connections().open()).isZero();
    await(() -> reader.stats().connections().open() == 0);
    await(() -> fetch(client, "1").join().equals("AAA"));
  }

  @Test
  void theKeysOfAReaderThatStallsEndAtTheDeadline() throws IOException {
    conf.set(ShuffleOptions.TIMEOUT, "100ms");
    Server server = new Server("A", 0, device).listedAs("1");
    device.holdCompletions(true);
    CompletableFuture<String> stalled = fetch(client(PATIENCE), "1");

    await(() -> server.domain.stats().expiredScopes() == 1 && server.domain.stats().keys() == 0);
    device.holdCompletions(false);
    assertThat(stalled.join()).isEqualTo(BY_SPARK);
  }

  @Test
  void mapOutputsInUseStayWithinTheLimit() throws IOException {
    conf.set("spark.mkey4j.files.max_bytes", "1k");
    Server server = new Server("A", 0, device).listedAs("1");

    assertThat(fetch(client(PATIENCE), "1").join()).isEqualTo(BY_SPARK);
    assertThat(fallbacks.count(Kind.NO_ROOM)).isOne();
    assertThat(server.domain.files().stats().bytes()).isZero();
  }

  @Test
  void theConnectionToAnExecutorClosesWhenThatExecutorGoes() throws IOException {
    Server server = new Server("A", 0, SimulatedDevice.builder().build()).listedAs("1");
    assertThat(fetch(client(PATIENCE), "1").join()).isEqualTo("AAA");
    assertThat(reader.stats().connections().open()).isOne();

    server.stop();
    await(() -> reader.stats().connections().open() == 0);
  }

  /** Its block number n has n bytes. */
  private final class Server {
    final String identity;
    final KeyDomain domain;
    final RpcEnv rpc;
    final BlockServer server;
    final List<Object> asked = new CopyOnWriteArrayList<>();
    volatile Consumer<Object[]> before = message -> {};

    Server(String identity, int port, SimulatedDevice card) throws IOException {
      this.identity = identity;
      ShuffleOptions options = ShuffleOptions.of(conf);
      Path file = Files.writeString(folder.resolve(identity), identity.repeat(100));
      domain = KeyDomain.on(card.newProtectionDomain(), options.settings());
      closers.push(domain::close);
      TransportConf transport = new TransportConf("shuffle", MapConfigProvider.EMPTY);
      MapOutputs outputs =
          new MapOutputs(
              domain,
              id ->
                  new FileSegmentManagedBuffer(
                      transport, file.toFile(), 10, ((ShuffleBlockId) id).reduceId()),
              options);
      server = new BlockServer(identity, outputs, Connection.builder(domain.protectionDomain()));
      closers.push(server::close);
      PeerThreads threads = new PeerThreads("test", 1);
      closers.push(threads::close);
      rpc = rpc(port);
      Rpc.serve(
          rpc,
          BlockServer.NAME,
          threads,
          (sender, message) -> {
            before.accept(message);
            if (!message[0].equals(BlockServer.DISCONNECT)) {
              asked.add(message[0]);
            }
            return server.answer(sender, message);
          });
    }

    Server listedAs(String executorId) {
      list(executorId, rpc.address().port(), identity);
      return this;
    }

    int stop() {
      int port = rpc.address().port();
      rpc.shutdown();
      rpc.awaitTermination();
      return port;
    }
  }

  private static class SparksOwn extends BlockStoreClient {
    @Override
    public void fetchBlocks(
        String host,
        int port,
        String executorId,
        String[] blockIds,
        BlockFetchingListener listener,
        DownloadFileManager files) {
      for (String id : blockIds) {
        int length = Integer.parseInt(id.substring(id.length() - 1));
        listener.onBlockFetchSuccess(
            id, new NioManagedBuffer(StandardCharsets.US_ASCII.encode("S".repeat(length))));
      }
    }

    @Override
    public void close() {}
  }

  private void list(String executorId, int port, String identity) {
    directory.answer(null, new Object[] {Directory.ADD, executorId, port, identity});
  }

  /** It has one thread. */
  private RdmaBlockClient client(Duration timeout) {
    reader = KeyDomain.on(device.newProtectionDomain(), Settings.load());
    closers.push(reader::close);
    Buffers buffers = new Buffers(reader, ShuffleOptions.of(conf).settings());
    closers.push(buffers::close);
    RpcEnv rpc = rpc(0);
    Rpc.serve(rpc, Directory.NAME, Runnable::run, directory);
    ServerFinder finder =
        new ServerFinder(rpc, rpc.setupEndpointRef(rpc.address(), Directory.NAME), timeout);
    fetcher =
        new Fetcher(
            new RemoteExecutor.Context(
                finder,
                Connection.builder(reader.protectionDomain()),
                buffers,
                timeout,
                new LongAdder()),
            1);
    closers.push(fetcher::close);
    return new RdmaBlockClient(sparks, fetcher, fallbacks, StageBytes.unregistered());
  }

  private static CompletableFuture<String> fetch(RdmaBlockClient client, String executorId) {
    CompletableFuture<String> all = new CompletableFuture<>();
    Map<String, String> blocks = new ConcurrentHashMap<>();
    client.fetchBlocks(
        "127.0.0.1",
        0,
        executorId,
        BLOCKS,
        new BlockFetchingListener() {
          @Override
          public void onBlockFetchSuccess(String id, ManagedBuffer data) {
            try {
              blocks.put(id, StandardCharsets.US_ASCII.decode(data.nioByteBuffer()).toString());
            } catch (IOException e) {
              all.completeExceptionally(e);
            }
            if (blocks.size() == BLOCKS.length) {
              all.complete(String.join("", blocks.values()));
            }
          }

          @Override
          public void onBlockFetchFailure(String id, Throwable failure) {
            all.completeExceptionally(failure);
          }
        },
        null);
    return all;
  }

  private RpcEnv rpc(int port) {
    SecurityManager security =
        new SecurityManager(conf, Option.empty(), SecurityManager.$lessinit$greater$default$3());
    RpcEnv env = RpcEnv.create("test", "127.0.0.1", "127.0.0.1", port, conf, security, 1, false);
    closers.push(env::shutdown);
    return env;
  }

  // What is awaited is another thread's work that nothing announces. The test's timeout ends it.
  private static void await(BooleanSupplier condition) {
    while (!condition.getAsBoolean()) {
      assertThat(Thread.currentThread().isInterrupted()).isFalse();
      Thread.onSpinWait();
    }
  }
}
