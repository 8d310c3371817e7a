package io.mkey4j.bench;

import static java.util.Objects.requireNonNull;

import com.google.errorprone.annotations.CanIgnoreReturnValue;
import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.netty.RdmaChannels;
import io.netty.bootstrap.Bootstrap;
import io.netty.bootstrap.ServerBootstrap;
import io.netty.buffer.ByteBuf;
import io.netty.channel.Channel;
import io.netty.channel.ChannelFactory;
import io.netty.channel.ChannelFuture;
import io.netty.channel.ChannelHandler;
import io.netty.channel.ChannelHandlerContext;
import io.netty.channel.ChannelInboundHandlerAdapter;
import io.netty.channel.EventLoopGroup;
import io.netty.channel.nio.NioEventLoopGroup;
import io.netty.channel.socket.ServerSocketChannel;
import io.netty.channel.socket.SocketChannel;
import io.netty.channel.socket.nio.NioServerSocketChannel;
import io.netty.channel.socket.nio.NioSocketChannel;
import java.io.File;
import java.io.IOException;
import java.net.InetAddress;
import java.nio.file.Files;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.LongAdder;
import java.util.function.Consumer;
import java.util.function.ObjIntConsumer;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/** Work for a pair of Netty channels in this process, each on an event loop of its own. */
@SuppressWarnings("deprecation") // Netty 4.1 has no other NIO group.
final class ChannelWork {
  private static final int BUFFER = 1 << 20;
  private static final int BUFFERS_IN_FLIGHT = 8;
  private static final int SMALL = 64;
  private static final long WARM_UP_MILLIS = 5000;
  private static final long SAMPLE_MILLIS = 2000;

  private final LongAdder done = new LongAdder();

  private ChannelWork() {}

  /**
   * The microseconds of processor time, at both ends, for each buffer of a stream. With no device
   * it uses TCP.
   */
  static double stream(@Nullable String device) throws IOException, InterruptedException {
    ChannelWork work = new ChannelWork();
    return work.run(
            device,
            true,
            onRead((channel, bytes) -> work.done.add(bytes)),
            channel -> {
              for (int i = 0; i < BUFFERS_IN_FLIGHT; i++) {
                writeForEver(channel);
              }
            })
        * BUFFER;
  }

  /** The microseconds that a small message and its answer take. */
  static double roundTrip(@Nullable String device) throws IOException, InterruptedException {
    ChannelWork work = new ChannelWork();
    return work.run(
            device,
            false,
            onRead(
                (channel, bytes) -> {
                  work.done.add(bytes);
                  write(channel, bytes);
                }),
            channel -> write(channel, SMALL))
        * 2
        * SMALL;
  }

  /** Microseconds for each byte that either end reads. */
  private double run(
      @Nullable String device,
      boolean processorTime,
      Supplier<ChannelHandler> reader,
      Consumer<Channel> start)
      throws IOException, InterruptedException {
    EventLoopGroup group = new NioEventLoopGroup(2);
    try (KeyDomain domain = device == null ? null : KeyDomain.open(device);
        RdmaChannels rdma = domain == null ? null : RdmaChannels.on(domain)) {
      ServerBootstrap servers = new ServerBootstrap().group(group.next(), group.next());
      Bootstrap clients = new Bootstrap().group(group.next());
      servers.channelFactory(
          rdma == null
              ? (ChannelFactory<ServerSocketChannel>) NioServerSocketChannel::new
              : rdma.servers());
      clients.channelFactory(
          rdma == null ? (ChannelFactory<SocketChannel>) NioSocketChannel::new : rdma.clients());
      Channel server =
          servers
              .childHandler(reader.get())
              .bind(InetAddress.getLoopbackAddress(), 0)
              .sync()
              .channel();
      Channel client =
          clients.handler(reader.get()).connect(server.localAddress()).sync().channel();
      client.eventLoop().execute(() -> start.accept(client));
      Thread.sleep(WARM_UP_MILLIS);
      long bytes = done.sum();
      long nanos = processorTime ? processorNanos() : System.nanoTime();
      Thread.sleep(SAMPLE_MILLIS);
      nanos = (processorTime ? processorNanos() : System.nanoTime()) - nanos;
      if (done.sum() == bytes || RdmaChannels.usesRdma(client) != (rdma != null)) {
        throw new IOException("the channels did not carry the bytes as intended");
      }
      return nanos / 1e3 / (done.sum() - bytes);
    } finally {
      group.shutdownGracefully(0, 5, TimeUnit.SECONDS).sync();
    }
  }

  // The stand-in's thread does what a card would, and the compilers' work passes.
  private static long processorNanos() {
    long nanos = ProcessHandle.current().info().totalCpuDuration().orElseThrow().toNanos();
    for (File task : requireNonNull(new File("/proc/self/task").listFiles())) {
      try {
        if (Files.readString(task.toPath().resolve("comm"))
            .strip()
            .matches("standin|C[12] Compiler.*")) {
          nanos -=
              Long.parseLong(Files.readString(task.toPath().resolve("schedstat")).split(" ", 2)[0]);
        }
      } catch (IOException ended) {
        // Its time stays in the process's.
      }
    }
    return nanos;
  }

  private static void writeForEver(Channel channel) {
    write(channel, BUFFER)
        .addListener(
            written -> {
              if (written.isSuccess()) {
                channel.eventLoop().execute(() -> writeForEver(channel));
              }
            });
  }

  @CanIgnoreReturnValue
  private static ChannelFuture write(Channel channel, int length) {
    return channel.writeAndFlush(channel.alloc().directBuffer(length).writerIndex(length));
  }

  private static Supplier<ChannelHandler> onRead(ObjIntConsumer<Channel> action) {
    return () ->
        new ChannelInboundHandlerAdapter() {
          @Override
          public void channelRead(ChannelHandlerContext context, Object message) {
            int length = ((ByteBuf) message).readableBytes();
            ((ByteBuf) message).release();
            action.accept(context.channel(), length);
          }

          // The work is cut off in the middle.
          @Override
          public void exceptionCaught(ChannelHandlerContext context, Throwable cause) {
            ChannelFuture unused = context.close();
          }
        };
  }
}
