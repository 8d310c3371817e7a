package io.mkey4j.netty;

import static org.assertj.core.api.Assertions.assertThat;

import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.ksm.PooledBuffer;
import io.mkey4j.ksm.Settings;
import io.mkey4j.sim.SimulatedDevice;
import io.mkey4j.testkit.LogCapture;
import io.mkey4j.testkit.Rig;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.Completion;
import io.mkey4j.verbs.Connection;
import io.netty.buffer.ByteBuf;
import io.netty.buffer.Unpooled;
import io.netty.channel.Channel;
import io.netty.channel.ChannelFuture;
import io.netty.channel.ChannelHandlerContext;
import io.netty.channel.ChannelInboundHandlerAdapter;
import io.netty.channel.ChannelPromise;
import io.netty.channel.DefaultFileRegion;
import io.netty.channel.FixedRecvByteBufAllocator;
import io.netty.channel.socket.SocketChannel;
import io.netty.channel.socket.nio.NioSocketChannel;
import io.netty.handler.codec.FixedLengthFrameDecoder;
import java.io.IOException;
import java.net.InetAddress;
import java.net.ProtocolException;
import java.net.ServerSocket;
import java.net.Socket;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.util.Arrays;
import java.util.HexFormat;
import java.util.List;
import java.util.Random;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;
import java.util.stream.IntStream;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;
import org.slf4j.event.Level;

/** Fallbacks and failures, on the simulator. */
class ChannelFaultsTest extends OnChannels {
  private static final byte[] MAGIC = HexFormat.of().parseHex("f76d6b6579346a9d52444d410d0a1a0a");

  private final SimulatedDevice card = SimulatedDevice.builder().build();

  @BeforeEach
  void open() {
    start(Rig.of(card), Settings.defaults());
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void aPlainClientIsServedWhoeverSpeaksFirst(boolean serverFirst) throws Exception {
    End client =
        connect(
            NioSocketChannel::new,
            listen(rdma.servers(), channel -> {}).localAddress(),
            channel -> {});
    End server = accept();

    exchange(serverFirst ? server : client, serverFirst ? client : server);

    assertFellBack(rdma, "plain_peer", 1);
    assertThat(rdma.stats().tcp().bytesReceived()).isEqualTo(MIB);
  }

  @Test
  void aHandshakeThatComesAfterTheServersGreetingIsNotTakenForBytes() throws Exception {
    try (Socket client = plainClient()) {
      End server = accept();
      server.write(new byte[] {42});
      assertThat(client.getInputStream().read()).isEqualTo(42);

      client.getOutputStream().write(MAGIC);
      client.getOutputStream().write(new byte[] {1, 2, 0, 1, 5, 7});

      assertThat(server.await(1)).containsExactly(7);
    }
  }

  @Test
  void aClientTakesAGreetingForThatAnswer() throws Exception {
    try (ServerSocket server = new ServerSocket(0, 1, InetAddress.getLoopbackAddress())) {
      End client = connect(rdma.clients(), server.getLocalSocketAddress(), channel -> {});
      try (Socket socket = server.accept()) {
        socket.getOutputStream().write(42);
        client.write(new byte[] {7});

        assertThat(socket.getInputStream().readNBytes(MAGIC.length)).isEqualTo(MAGIC);
        socket.getInputStream().skipNBytes(socket.getInputStream().readNBytes(4)[3]);
        assertThat(socket.getInputStream().read()).isEqualTo(7);
        assertThat(client.await(1)).containsExactly(42);
      }
    }
  }

  @Test
  void anUnknownVersionIsAnsweredWithTcp() throws Exception {
    try (Socket client = plainClient()) {
      client.getOutputStream().write(MAGIC);
      client.getOutputStream().write(new byte[] {9, 9, 0, 3, 0, 0, 0});

      assertThat(client.getInputStream().readNBytes(MAGIC.length + 5))
          .startsWith(MAGIC)
          .endsWith(1, 2, 0, 1, 4);
      client.getOutputStream().write(7);
      assertThat(accept().await(1)).containsExactly(7);
      assertFellBack(rdma, "unknown_version", 1);
    }
  }

  @ParameterizedTest
  @CsvSource({
    "no_card, true",
    "no_card, false",
    "no_room, true",
    "no_room, false",
    "no_path, true"
  })
  void whatOneEndLacksGivesTcpAtBoth(String cause, boolean atServer) throws Exception {
    SimulatedDevice lacking = SimulatedDevice.builder().build();
    RdmaChannels theirs =
        closing(
            RdmaChannels.on(
                closing(
                    KeyDomain.on(
                        lacking.protectionDomain(),
                        Settings.defaults()
                            .with("pool.max_bytes", cause.equals("no_room") ? "4k" : "inf")))));
    if (cause.equals("no_card")) {
      lacking.lose();
    }
    lacking.holdCompletions(cause.equals("no_path"));
    try (LogCapture log = LogCapture.of(RdmaChannels.class.getName(), Level.WARN)) {
      Channel server = listen((atServer ? theirs : rdma).servers(), channel -> {});
      for (int i = 0; i < 2; i++) {
        exchange(
            connect(
                (atServer ? rdma : theirs).clients(),
                server.localAddress(),
                channel ->
                    channel.config().setConnectTimeoutMillis(cause.equals("no_path") ? 3000 : 0)),
            accept());
      }
      assertThat(log.lines())
          .as("one for each end")
          .hasSize(2)
          .allMatch(line -> line.contains(cause));
    }

    assertFellBack(rdma, cause, 2);
    assertFellBack(theirs, cause, 2);
    awaitUntil(() -> domain.stats().connections().open() == 0);
  }

  @Test
  void aServerThatNeverAnswersIsNamedAtTheDeadline() throws Exception {
    try (ServerSocket server = new ServerSocket(0, 1, InetAddress.getLoopbackAddress())) {
      End client =
          connect(
              rdma.clients(),
              server.getLocalSocketAddress(),
              channel -> channel.config().setConnectTimeoutMillis(1000));

      assertThat(client.write(new byte[1]).await().isSuccess()).isFalse();
      client.inactive.join();
      assertThat(client.errors)
          .singleElement()
          .asString()
          .contains("a server must use RdmaChannels");
      awaitUntil(() -> domain.stats().connections().open() == 0);
    }
  }

  @Test
  void aConfirmationWithNoProofIsRefused() throws Exception {
    try (Socket client = plainClient();
        Connection connection = Connection.builder(rig.pd()).messages(8).open()) {
      offer(client, connection);
      client.getOutputStream().write(new byte[] {1, 3, 0, 0});

      End server = accept();
      server.inactive.join();
      assertThat(server.errors).singleElement().isInstanceOf(ProtocolException.class);
    }
  }

  /** A peer that has shaken hands sends messages that are nearly right, and then goes. */
  @Test
  void whateverAPeerSendsEndsOnlyItsChannelWithOneError() throws Exception {
    Random random = new Random(1);
    PooledBuffer out = closing(closing(domain.pool(Access.LOCAL_WRITE)).take(8 * KIB));
    for (int round = 0; round < 25; round++) {
      End server;
      try (Socket client = plainClient();
          Connection connection = Connection.builder(rig.pd()).messages(64).open()) {
        server = accept();
        IntStream.range(0, 64).forEach(id -> connection.receive(id, out, 4 * KIB, 4 * KIB));
        out.view().putLong(0).put(0, (byte) 1).put(offer(client, connection));
        connection.send(0, out, 0, 24);
        while (connection.await(LONG).stream().noneMatch(Completion::isReceive)) {
          // Its proof comes back.
        }
        client.getOutputStream().write(new byte[] {1, 3, 0, 0});
        awaitUntil(() -> RdmaChannels.usesRdma(server.channel));
        byte[] message = new byte[List.of(3, 8, 9, 24, 32, 100).get(random.nextInt(6))];
        message[0] = (byte) List.of(0, 1, 2, 2, 3, 3, 5, 6).get(random.nextInt(8)).intValue();
        message[1 + random.nextInt(message.length - 1)] = (byte) random.nextInt();
        out.view().put(message);
        connection.send(0, out, 0, message.length);
        connection.await(LONG);
      }
      server.inactive.join();
      assertThat(server.errors).singleElement().isInstanceOf(IOException.class);
    }
    exchange(pair());
  }

  @Test
  void aLostCardEndsEachChannelWithOneErrorAndNewOnesUseTcp() throws Exception {
    Pair idle = established(server -> {});
    Pair busy = established(server -> server.config().setAutoRead(false));
    ByteBuf buffer = registered(random(8 * MIB));
    ChannelFuture write = busy.client().channel.writeAndFlush(buffer);

    card.lose();

    assertThat(write.await().cause()).hasMessageContaining("is lost");
    for (End end : List.of(idle.client(), idle.server(), busy.client())) {
      end.inactive.join();
      assertThat(end.errors).singleElement().asString().containsAnyOf("is lost", "reset");
    }
    assertThat(buffer.refCnt()).isZero();
    exchange(pair());
    assertFellBack(rdma, "no_card", 2);
  }

  @Test
  void aFullPoolOnlySlows() throws Exception {
    start(
        Rig.of(SimulatedDevice.builder().build()),
        Settings.defaults().with("pool.max_bytes", "128k"));
    Pair pair = established(server -> {});

    pair.client().channel.writeAndFlush(registered(random(128 * KIB))).sync();
    pair.client().channel.writeAndFlush(registered(random(MIB))).sync();

    assertBytes(
        Arrays.copyOfRange(pair.server().await(128 * KIB + MIB), 128 * KIB, 128 * KIB + MIB),
        random(MIB));
    assertThat(rdma.stats().tcp().channels()).isZero();
  }

  @Test
  void closingTheChannelsOrTheirLoopsLeavesNoKey() throws Exception {
    Pair pair = established(server -> server.config().setAutoRead(false));
    ChannelFuture write = pair.client().channel.writeAndFlush(registered(random(8 * MIB)));
    awaitUntil(() -> domain.stats().keysMade().count() == 2);

    group.shutdownGracefully(0, 1, TimeUnit.MINUTES).sync();
    rdma.close();

    assertThat(write.cause()).isNotNull();
    assertThat(domain.stats().keys()).isZero();
    assertThat(domain.stats().pinnedBytes()).isZero();
    assertThat(domain.stats().connections().open()).isZero();
  }

  @Test
  void aChannelMovesToAnotherLoop() throws Exception {
    Pair pair = established(server -> {});

    pair.server().channel.deregister().sync();
    group.register(pair.server().channel).sync();

    pair.client().write(random(MIB)).sync();
    pair.client().channel.close().sync();
    assertBytes(pair.server().await(MIB + 1), random(MIB));
  }

  /** Sends a client's offer, connects to the server's, and returns its random number. */
  private static byte[] offer(Socket client, Connection connection) throws IOException {
    client
        .getOutputStream()
        .write(
            ByteBuffer.allocate(68)
                .put(MAGIC)
                .putInt(0x01010030)
                .put(connection.address())
                .array());
    byte[] answer = client.getInputStream().readNBytes(68);
    connection.connect(Arrays.copyOfRange(answer, 20, 52));
    return Arrays.copyOfRange(answer, 52, 68);
  }

  private Socket plainClient() throws IOException {
    Socket socket = new Socket();
    socket.connect(listen(rdma.servers(), channel -> {}).localAddress());
    return socket;
  }

  private static void exchange(Pair pair) throws InterruptedException {
    exchange(pair.client(), pair.server());
  }

  private static void exchange(End first, End second) throws InterruptedException {
    first.write(random(MIB)).sync();
    assertBytes(second.await(MIB), random(MIB));
    second.write(random(MIB)).sync();
    assertBytes(first.await(MIB), random(MIB));
  }

  private static void assertFellBack(RdmaChannels channels, String cause, long count) {
    assertThat(channels.stats().fallbacks()).containsEntry(cause, count);
    assertThat(channels.stats().fallbacks().values().stream().mapToLong(each -> each).sum())
        .isEqualTo(count);
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void whatAnEmptyWritesListenerWritesIsSent(boolean byTcp) throws Exception {
    start(
        Rig.of(SimulatedDevice.builder().build()),
        Settings.defaults().with("pool.max_bytes", byTcp ? "4k" : "inf"));
    Pair pair = established(server -> {});
    assertThat(RdmaChannels.usesRdma(pair.client().channel)).isNotEqualTo(byTcp);

    pair.client()
        .channel
        .eventLoop()
        .execute(
            () -> {
              var unused =
                  pair.client()
                      .channel
                      .write(Unpooled.EMPTY_BUFFER)
                      .addListener(done -> pair.client().write(random(10)));
              pair.client().channel.flush();
            });

    assertBytes(pair.server().await(10), random(10));
  }

  @Test
  void aWriteThatIsFlushedAfterAShutdownFailsAndTheAnswerStillComes() throws Exception {
    start(Rig.of(SimulatedDevice.builder().build()), Settings.defaults());
    Pair pair = established(server -> server.config().setAllowHalfClosure(true));
    SocketChannel client = pair.client().channel;

    ChannelPromise late = client.newPromise();
    client
        .eventLoop()
        .execute(
            () -> {
              var unusedWrite = client.write(Unpooled.wrappedBuffer(random(10)), late);
              var unusedShutdown = client.shutdownOutput();
              client.flush();
            });

    assertThat(late.await().cause()).isInstanceOf(IOException.class);
    pair.server().inputEnded.join();
    pair.server().write(random(10)).sync();
    assertThat(pair.client().await(11)).hasSize(11);
  }

  @Test
  void aRegionWhoseFileIsReplacedOnTheWayGivesTheFirstFilesBytes(@TempDir Path folder)
      throws Exception {
    start(Rig.of(SimulatedDevice.builder().build()), Settings.defaults());
    Pair pair = established(server -> server.config().setAutoRead(false));
    byte[] content = random(24 * MIB);
    Path file = Files.write(folder.resolve("data"), content);
    ChannelFuture write =
        pair.client()
            .channel
            .writeAndFlush(new DefaultFileRegion(file.toFile(), 0, content.length));
    awaitUntil(() -> domain.stats().keysMade().count() > 0);

    Files.move(
        Files.write(folder.resolve("new"), new byte[content.length]),
        file,
        StandardCopyOption.ATOMIC_MOVE);
    pair.server().channel.config().setAutoRead(true);

    write.sync();
    assertBytes(pair.server().await(content.length), content);
  }

  @Test
  void aDecoderCollectsAFrameThatIsLargerThanThePool() throws Exception {
    start(
        Rig.of(SimulatedDevice.builder().build()),
        Settings.defaults().with("pool.max_bytes", "4m"));
    Pair pair = established(server -> {});
    pair.server().channel.pipeline().addFirst(new FixedLengthFrameDecoder(9 * MIB));

    ByteBuf grown = rdma.allocator().buffer(MIB).writeBytes(random(9 * MIB));
    pair.client().channel.writeAndFlush(grown).sync();

    assertBytes(pair.server().await(9 * MIB), random(9 * MIB));
  }

  @Test
  void aResetComesAfterTheBytesWhoseWritesSucceeded() throws Exception {
    start(Rig.of(SimulatedDevice.builder().build()), Settings.defaults());
    Pair pair = established(server -> server.config().setAutoRead(false));
    pair.client().channel.config().setSoLinger(0);
    pair.client().write(random(10 * KIB)).sync();

    pair.client().channel.close().sync();
    awaitUntil(() -> rdma.stats().rdma().channels() == 0);
    pair.server().channel.config().setAutoRead(true);

    pair.server().inactive.join();
    assertBytes(pair.server().await(0), random(10 * KIB));
    assertThat(pair.server().errors).singleElement().asString().contains("reset");
  }

  @Test
  void aHandlerThatReusesABufferLeavesEarlierOnesAlone() throws Exception {
    start(Rig.of(SimulatedDevice.builder().build()), Settings.defaults());
    BlockingQueue<Integer> starts = new LinkedBlockingQueue<>();
    Pair pair =
        established(
            server -> {
              server.config().setRecvByteBufAllocator(new FixedRecvByteBufAllocator(KIB));
              server
                  .pipeline()
                  .addLast(
                      new ChannelInboundHandlerAdapter() {
                        @Override
                        public void channelRead(ChannelHandlerContext context, Object message) {
                          starts.add(((ByteBuf) message).readerIndex());
                          context.fireChannelRead(message);
                        }
                      });
            });

    pair.client().write(random(3 * KIB));

    pair.server().await(3 * KIB);
    assertThat(starts).containsExactly(0, 0, 0);
  }

  @Test
  void theDomainShowsItsChannelsAndTheirPools() throws Exception {
    start(Rig.of(SimulatedDevice.builder().build()), Settings.defaults());
    Pair pair = established(server -> {});

    assertThat(domain.dump())
        .contains("pool channels-receive: ", "channel " + pair.client().channel + ": ");
    rdma.close();
    assertThat(domain.dump()).doesNotContain("channel");
  }
}
