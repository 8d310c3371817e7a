package io.mkey4j.netty;

import static org.assertj.core.api.Assertions.assertThat;

import io.mkey4j.ksm.Lease;
import io.netty.bootstrap.ServerBootstrap;
import io.netty.buffer.ByteBuf;
import io.netty.channel.ChannelHandler;
import io.netty.channel.ChannelHandlerContext;
import io.netty.channel.ChannelInboundHandlerAdapter;
import io.netty.channel.ChannelOption;
import io.netty.channel.EventLoopGroup;
import io.netty.channel.socket.nio.NioServerSocketChannel;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.net.Socket;
import java.net.SocketException;
import java.util.Queue;
import java.util.Random;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.TimeUnit;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;

/** A Netty server on the allocator, over loopback. */
class EchoTest {
  private final SimulatedPool sim = new SimulatedPool("4m");
  private final ByteArrayOutputStream readByKey = new ByteArrayOutputStream();
  private final Queue<Throwable> failures = new ConcurrentLinkedQueue<>();

  // Its successor is not in Netty 4.1.
  @SuppressWarnings("deprecation")
  private final EventLoopGroup loop = new io.netty.channel.nio.NioEventLoopGroup(1);

  @AfterEach
  void nothingIsLeft() {
    try (sim) {
      loop.shutdownGracefully(0, 30, TimeUnit.SECONDS).syncUninterruptibly();
      assertThat(sim.liveBuffers()).isZero();
    }
  }

  @Test
  void whatTheServerReadsLiesInThePoolAndComesBack() throws IOException {
    byte[] message = new byte[1 << 20];
    new Random(1).nextBytes(message);
    try (Socket client = connect()) {
      client.getOutputStream().write(message);
      assertThat(client.getInputStream().readNBytes(message.length)).isEqualTo(message);
    }
    assertThat(failures).isEmpty();
    assertThat(readByKey.toByteArray()).isEqualTo(message);
    assertThat(sim.device.regionsCreated()).isBetween(1L, 4L);
  }

  @Test
  void aChannelThatCannotAllocateForAReadCloses() throws IOException {
    try (Lease everything = sim.pool.take(4 << 20);
        Socket client = connect()) {
      client.getOutputStream().write(1);
      assertThat(hasEnded(client)).isTrue();
    }
    assertThat(failures).singleElement().isInstanceOf(OutOfMemoryError.class);
  }

  private static boolean hasEnded(Socket client) throws IOException {
    try {
      return client.getInputStream().read() < 0;
    } catch (SocketException reset) {
      return true;
    }
  }

  private Socket connect() throws IOException {
    InetSocketAddress server =
        (InetSocketAddress)
            new ServerBootstrap()
                .group(loop)
                .channel(NioServerSocketChannel.class)
                .childOption(ChannelOption.ALLOCATOR, sim.allocator)
                .childHandler(new Echo())
                .bind("127.0.0.1", 0)
                .syncUninterruptibly()
                .channel()
                .localAddress();
    Socket client = new Socket(server.getAddress(), server.getPort());
    client.setSoTimeout(60_000);
    return client;
  }

  @ChannelHandler.Sharable
  private final class Echo extends ChannelInboundHandlerAdapter {
    @Override
    public void channelRead(ChannelHandlerContext context, Object message) {
      try (Lease lease = sim.allocator.lease((ByteBuf) message)) {
        readByKey.writeBytes(sim.read(lease));
      }
      var unused = context.writeAndFlush(message, context.voidPromise());
    }

    @Override
    public void exceptionCaught(ChannelHandlerContext context, Throwable cause) {
      failures.add(cause);
    }
  }
}
