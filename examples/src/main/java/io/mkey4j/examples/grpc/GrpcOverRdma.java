package io.mkey4j.examples.grpc;

import io.grpc.BindableService;
import io.grpc.ManagedChannel;
import io.grpc.Server;
import io.grpc.netty.NettyChannelBuilder;
import io.grpc.netty.NettyServerBuilder;
import io.mkey4j.netty.ChannelStats;
import io.mkey4j.netty.RdmaChannels;
import io.netty.channel.EventLoopGroup;
import io.netty.channel.nio.NioEventLoopGroup;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.util.concurrent.TimeUnit;

/** gRPC's builders, with our channels in place of Netty's own. */
@SuppressWarnings("deprecation") // Netty 4.1 has no other NIO group.
final class GrpcOverRdma implements AutoCloseable {
  private final RdmaChannels rdma = RdmaChannels.open();
  private final EventLoopGroup group = new NioEventLoopGroup();

  /** Serves on the address, says its port, and stops when the input ends. */
  void serve(String host, BindableService service) throws IOException, InterruptedException {
    Server server =
        NettyServerBuilder.forAddress(new InetSocketAddress(host, 0))
            .channelFactory(rdma.servers())
            .bossEventLoopGroup(group)
            .workerEventLoopGroup(group)
            .addService(service)
            .build()
            .start();
    System.out.println(server.getPort());
    System.in.readAllBytes();
    server.shutdown().awaitTermination();
  }

  ManagedChannel connect(String host, String port) {
    return NettyChannelBuilder.forAddress(new InetSocketAddress(host, Integer.parseInt(port)))
        .channelFactory(rdma.clients(), InetSocketAddress.class)
        .eventLoopGroup(group)
        .usePlaintext()
        .build();
  }

  void printTraffic() {
    ChannelStats stats = rdma.stats();
    System.out.printf(
        "received %s bytes by RDMA and %s by TCP%n",
        stats.rdma().bytesReceived(), stats.tcp().bytesReceived());
  }

  @Override
  public void close() {
    rdma.close();
    group.shutdownGracefully(0, 5, TimeUnit.SECONDS).syncUninterruptibly();
  }
}
