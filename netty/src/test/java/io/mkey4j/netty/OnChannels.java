package io.mkey4j.netty;

import static org.assertj.core.api.Assertions.assertThat;

import com.google.errorprone.annotations.CanIgnoreReturnValue;
import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.ksm.Settings;
import io.mkey4j.testkit.Rig;
import io.netty.bootstrap.Bootstrap;
import io.netty.bootstrap.ServerBootstrap;
import io.netty.buffer.ByteBuf;
import io.netty.buffer.ByteBufUtil;
import io.netty.buffer.Unpooled;
import io.netty.channel.Channel;
import io.netty.channel.ChannelFactory;
import io.netty.channel.ChannelFuture;
import io.netty.channel.ChannelHandler;
import io.netty.channel.ChannelHandlerContext;
import io.netty.channel.ChannelInboundHandlerAdapter;
import io.netty.channel.ChannelInitializer;
import io.netty.channel.EventLoopGroup;
import io.netty.channel.nio.NioEventLoopGroup;
import io.netty.channel.socket.ChannelInputShutdownEvent;
import io.netty.channel.socket.ServerSocketChannel;
import io.netty.channel.socket.SocketChannel;
import java.io.ByteArrayOutputStream;
import java.net.InetAddress;
import java.net.SocketAddress;
import java.time.Duration;
import java.util.ArrayDeque;
import java.util.Arrays;
import java.util.Deque;
import java.util.List;
import java.util.Random;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicReference;
import java.util.concurrent.locks.LockSupport;
import java.util.function.BooleanSupplier;
import java.util.function.Consumer;
import org.junit.jupiter.api.AfterEach;

/** A rig with a domain and channels on it, which must be left as they were found. */
@SuppressWarnings("deprecation") // Netty 4.1 has no other NIO group.
abstract class OnChannels {
  static final int KIB = 1 << 10;
  static final int MIB = 1 << 20;
  static final Duration LONG = Duration.ofMinutes(2);

  final EventLoopGroup group = new NioEventLoopGroup(2);
  private final Deque<AutoCloseable> open = new ArrayDeque<>();
  private final BlockingQueue<End> accepted = new LinkedBlockingQueue<>();
  Rig rig;
  KeyDomain domain;
  RdmaChannels rdma;

  /** A channel, and what its pipeline has been given. */
  static final class End extends ChannelInboundHandlerAdapter {
    final List<Throwable> errors = new CopyOnWriteArrayList<>();
    final CompletableFuture<Object> inputEnded = new CompletableFuture<>();
    final CompletableFuture<Object> inactive = new CompletableFuture<>();
    volatile SocketChannel channel;
    private final ByteArrayOutputStream bytes = new ByteArrayOutputStream();

    @Override
    public synchronized void channelRead(ChannelHandlerContext context, Object message) {
      ByteBuf buffer = (ByteBuf) message;
      bytes.writeBytes(ByteBufUtil.getBytes(buffer));
      buffer.release();
      notifyAll();
    }

    @Override
    public void userEventTriggered(ChannelHandlerContext context, Object event) {
      if (event instanceof ChannelInputShutdownEvent) {
        inputEnded.complete(event);
      }
    }

    @Override
    public void exceptionCaught(ChannelHandlerContext context, Throwable cause) {
      errors.add(cause);
    }

    @Override
    public synchronized void channelInactive(ChannelHandlerContext context) {
      inactive.complete(context);
      notifyAll();
    }

    /** All that has come, once that is so much or the channel has closed. */
    synchronized byte[] await(int length) throws InterruptedException {
      while (bytes.size() < length && !inactive.isDone()) {
        wait();
      }
      return bytes.toByteArray();
    }

    @CanIgnoreReturnValue
    ChannelFuture write(byte[] content) {
      return channel.writeAndFlush(Unpooled.wrappedBuffer(content));
    }
  }

  record Pair(End client, End server) {}

  @AfterEach
  void closeAll() throws Exception {
    while (!open.isEmpty()) {
      open.pop().close();
    }
    group.shutdownGracefully(0, 1, TimeUnit.MINUTES).syncUninterruptibly();
  }

  <T extends AutoCloseable> T closing(T resource) {
    open.push(resource);
    return resource;
  }

  void start(Rig on, Settings settings) {
    rig = closing(on);
    domain = closing(KeyDomain.on(rig.pd(), settings));
    rdma = closing(RdmaChannels.on(domain));
  }

  Channel listen(ChannelFactory<ServerSocketChannel> servers, Consumer<SocketChannel> setUp) {
    Channel server =
        new ServerBootstrap()
            .group(group)
            .channelFactory(servers)
            .childHandler(initializer(setUp, accepted::add))
            .bind(InetAddress.getLoopbackAddress(), 0)
            .syncUninterruptibly()
            .channel();

    return server;
  }

  End connect(
      ChannelFactory<SocketChannel> clients, SocketAddress address, Consumer<SocketChannel> setUp) {
    AtomicReference<End> end = new AtomicReference<>();
    new Bootstrap()
        .group(group)
        .channelFactory(clients)
        .handler(initializer(setUp, end::set))
        .connect(address)
        .syncUninterruptibly();
    return end.get();
  }

  End accept() throws InterruptedException {
    return accepted.take();
  }

  Pair pair() throws InterruptedException {
    return pair(channel -> {});
  }

  Pair pair(Consumer<SocketChannel> setUpServer) throws InterruptedException {
    return new Pair(
        connect(rdma.clients(), listen(rdma.servers(), setUpServer).localAddress(), channel -> {}),
        accept());
  }

  /** A pair that has finished its handshake. */
  Pair established(Consumer<SocketChannel> setUpServer) throws InterruptedException {
    Pair pair = pair(setUpServer);
    pair.server.write(new byte[1]).sync();
    pair.client.await(1);
    return pair;
  }

  ByteBuf registered(byte[] content) {
    return rdma.allocator().directBuffer(content.length).writeBytes(content);
  }

  static byte[] random(int length) {
    byte[] bytes = new byte[length];
    new Random(length).nextBytes(bytes);
    return bytes;
  }

  static void assertBytes(byte[] actual, byte[] expected) {
    assertThat(Arrays.mismatch(actual, expected))
        .as("where %s bytes first differ from %s", actual.length, expected.length)
        .isEqualTo(-1);
  }

  static void awaitUntil(BooleanSupplier condition) {
    long start = System.nanoTime();
    while (!condition.getAsBoolean()) {
      assertThat(System.nanoTime() - start)
          .as("the condition came to hold")
          .isLessThan(LONG.toNanos());
      LockSupport.parkNanos(1_000_000);
    }
  }

  private static ChannelHandler initializer(Consumer<SocketChannel> setUp, Consumer<End> made) {
    return new ChannelInitializer<SocketChannel>() {
      @Override
      protected void initChannel(SocketChannel channel) {
        End end = new End();
        end.channel = channel;
        setUp.accept(channel);
        channel.pipeline().addLast(end);
        made.accept(end);
      }
    };
  }
}
