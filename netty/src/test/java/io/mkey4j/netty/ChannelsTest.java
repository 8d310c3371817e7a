package io.mkey4j.netty;

import static org.assertj.core.api.Assertions.assertThat;

import io.mkey4j.ksm.BufferPool;
import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.ksm.Settings;
import io.mkey4j.netty.ChannelStats.Traffic;
import io.mkey4j.testkit.Rig;
import io.mkey4j.verbs.Access;
import io.netty.buffer.ByteBuf;
import io.netty.buffer.Unpooled;
import io.netty.channel.ChannelFuture;
import io.netty.channel.DefaultFileRegion;
import io.netty.util.internal.PlatformDependent;
import java.io.IOException;
import java.nio.channels.ClosedChannelException;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.Random;
import java.util.concurrent.CompletableFuture;
import java.util.stream.Stream;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** What the channels do on every rig. */
@Tag("contract")
class ChannelsTest extends OnChannels {
  @BeforeEach
  void open() {
    start(Rig.open(), Settings.defaults());
  }

  @Test
  void writesOfEveryKindArriveInOrderByRdma(@TempDir Path folder) throws Exception {
    Pair pair = pair();
    byte[] content = random(6 * MIB);
    Path file = Files.write(folder.resolve("data"), content);
    Random random = new Random(1);
    ChannelFuture last = null;
    for (int at = 0, length; at < content.length; at += length) {
      length = Math.min(content.length - at, random.nextInt(1 << random.nextInt(20)));
      byte[] part = Arrays.copyOfRange(content, at, at + length);
      Object message =
          switch (random.nextInt(5)) {
            case 0 -> Unpooled.wrappedBuffer(part);
            case 1 -> new DefaultFileRegion(file.toFile(), at, length);
            case 2 ->
                Unpooled.wrappedBuffer(
                    registered(Arrays.copyOf(part, length / 9)),
                    registered(Arrays.copyOfRange(part, length / 9, length)));
            default -> registered(part);
          };
      last =
          random.nextBoolean()
              ? pair.client().channel.write(message)
              : pair.client().channel.writeAndFlush(message);
    }
    pair.client().channel.flush();

    assertBytes(pair.server().await(content.length), content);
    last.sync();
    assertThat(RdmaChannels.usesRdma(pair.client().channel)).isTrue();
    assertThat(rdma.stats().rdma())
        .extracting(Traffic::channels, Traffic::bytesSent, Traffic::bytesReceived)
        .containsExactly(2L, 6L * MIB, 6L * MIB);
    assertThat(rdma.stats().tcp().bytesReceived()).isZero();
  }

  @ParameterizedTest
  @ValueSource(strings = {"ours", "theirs", "writable", "file", "open file"})
  void aLargeWriteIsReadWhereItLiesAndItsKeyDiesFirst(String kind, @TempDir Path folder)
      throws Exception {
    Pair pair = pair();
    byte[] content = random(300 * KIB);
    Path file = Files.write(folder.resolve("data"), content);
    BufferPool pool =
        closing(domain.pool(kind.equals("theirs") ? Access.REMOTE_READ : Access.REMOTE_READ_WRITE));
    Object message =
        switch (kind) {
          case "ours" -> registered(content);
          case "file" -> new DefaultFileRegion(file.toFile(), 0, content.length);
          case "open file" -> new DefaultFileRegion(FileChannel.open(file), 0, content.length);
          default ->
              new RegisteredByteBufAllocator(pool).directBuffer(content.length).writeBytes(content);
        };
    CompletableFuture<Long> revokedAtPromise = new CompletableFuture<>();

    var unused =
        pair.client()
            .channel
            .writeAndFlush(
                message,
                pair.client()
                    .channel
                    .newPromise()
                    .addListener(
                        write -> revokedAtPromise.complete(domain.stats().keysRevoked().count())));

    assertBytes(pair.server().await(content.length), content);
    boolean findsFile = !kind.equals("open file") || PlatformDependent.hasUnsafe();
    assertThat(revokedAtPromise.join()).isEqualTo(findsFile ? 1 : 0);
    assertThat(rdma.stats().bytesSentWithoutCopy()).isEqualTo(findsFile ? content.length : 0);
  }

  @Test
  void aBufferOfAnotherDomainOrWithNoRemoteRightIsCopied() throws Exception {
    Pair pair = pair();
    byte[] content = random(100 * KIB);
    KeyDomain other = closing(KeyDomain.on(rig.newPd(), Settings.defaults()));
    for (BufferPool pool :
        List.of(other.pool(Access.REMOTE_READ), domain.pool(Access.LOCAL_WRITE))) {
      pair.client()
          .channel
          .writeAndFlush(
              new RegisteredByteBufAllocator(closing(pool))
                  .directBuffer(content.length)
                  .writeBytes(content))
          .sync();
    }

    assertBytes(Arrays.copyOfRange(pair.server().await(200 * KIB), 100 * KIB, 200 * KIB), content);
    assertThat(rdma.stats().bytesSentWithoutCopy()).isZero();
  }

  @ParameterizedTest
  @ValueSource(ints = {0, 10, 3 * MIB})
  void whatWasFlushedBeforeACloseArrivesEvenFromTheHandshake(int length) throws Exception {
    Pair pair = pair();
    byte[] content = random(length);

    ChannelFuture written = pair.client().write(content);
    pair.client().channel.close().sync();

    written.sync();
    pair.server().inactive.join();
    assertBytes(pair.server().await(length), content);
    assertThat(pair.server().errors).isEmpty();
    awaitUntil(() -> domain.stats().connections().open() == 0);
  }

  @Test
  void aHalfClosedChannelStillReads() throws Exception {
    Pair pair = pair(server -> server.config().setAllowHalfClosure(true));

    pair.client().write(random(100));
    pair.client().channel.shutdownOutput().sync();
    pair.server().inputEnded.join();
    pair.server().write(random(MIB)).sync();

    assertBytes(pair.server().await(100), random(100));
    assertBytes(pair.client().await(MIB), random(MIB));
    assertThat(pair.client().write(random(1)).await().cause())
        .isInstanceOf(ClosedChannelException.class);
  }

  @Test
  void aPeerThatNeverReadsHoldsOnlyItsShareAndBlocksNeitherItsOwnWritesNorOthers()
      throws Exception {
    Pair stuck = established(server -> server.config().setAutoRead(false));
    Pair other = pair();
    ChannelFuture large = stuck.client().channel.writeAndFlush(registered(random(8 * MIB)));
    List<ChannelFuture> small =
        Stream.generate(() -> stuck.client().write(random(KIB))).limit(1000).toList();

    for (int round = 1; round <= 20; round++) {
      stuck.server().write(random(100));
      stuck.client().await(1 + 100 * round);
    }
    other.client().write(random(MIB)).sync();
    assertThat(stuck.client().channel.isWritable()).isFalse();
    assertThat(large.isDone()).isFalse();
    assertThat(rdma.stats().rdma().bytesReceived()).isLessThan(4 * MIB);

    stuck.server().channel.config().setAutoRead(true);
    small.get(999).sync();
    assertThat(stuck.server().await(8 * MIB + 1000 * KIB)).hasSize(8 * MIB + 1000 * KIB);
  }

  @Test
  void aCloseGivesUpOnAPeerThatNeverReadsAndBothAreTold() throws Exception {
    Pair pair = established(server -> server.config().setAutoRead(false));
    ByteBuf buffer = registered(random(8 * MIB));
    ChannelFuture write = pair.client().channel.writeAndFlush(buffer);

    pair.client().channel.close().sync();

    assertThat(write.await().cause()).isInstanceOf(ClosedChannelException.class);
    assertThat(buffer.refCnt()).isZero();
    assertThat(domain.stats().keysRevoked().count()).isEqualTo(2);
    awaitUntil(() -> domain.stats().connections().open() == 0);
    pair.server().channel.config().setAutoRead(true);
    pair.server().inactive.join();
    assertThat(pair.server().errors).singleElement().isInstanceOf(IOException.class);
  }
}
