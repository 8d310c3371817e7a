package io.mkey4j.netty;

import static java.util.Objects.requireNonNull;

import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.netty.internal.RdmaServerSocketChannel;
import io.mkey4j.netty.internal.RdmaSocketChannel;
import io.mkey4j.netty.internal.Transport;
import io.netty.buffer.ByteBufAllocator;
import io.netty.channel.Channel;
import io.netty.channel.ChannelFactory;
import io.netty.channel.socket.ServerSocketChannel;
import io.netty.channel.socket.SocketChannel;

/**
 * Makes Netty socket channels that shake hands over TCP, and then move their bytes by RDMA. They
 * run on NIO event loops. Where RDMA cannot be had, a channel goes on over TCP, which is counted
 * and logged once. Safe across threads.
 *
 * <p>A server also serves plain TCP clients, but a client needs one of these servers.
 */
public final class RdmaChannels implements AutoCloseable {
  private final Transport transport;

  private RdmaChannels(Transport transport) {
    this.transport = transport;
  }

  /** On a domain that stays the caller's. Close this first. */
  public static RdmaChannels on(KeyDomain domain) {
    return new RdmaChannels(Transport.on(requireNonNull(domain, "domain")));
  }

  /**
   * On a domain of its own, from {@link KeyDomain#open()}; or with TCP alone, if there is no card.
   */
  public static RdmaChannels open() {
    return new RdmaChannels(Transport.open());
  }

  /** For {@code ServerBootstrap.channelFactory}. */
  public ChannelFactory<ServerSocketChannel> servers() {
    return () -> new RdmaServerSocketChannel(transport);
  }

  /** For {@code Bootstrap.channelFactory}. */
  public ChannelFactory<SocketChannel> clients() {
    return () -> RdmaSocketChannel.open(transport);
  }

  /**
   * The channels' default allocator. Its direct buffers of 32 KiB or more are registered, and so
   * are sent with no copy. On an event loop it does not wait for its pool: it then gives Netty's
   * own buffers, as it does when the pool is full.
   */
  public ByteBufAllocator allocator() {
    return transport.allocator();
  }

  /** Whether one of these channels has finished its handshake, and uses RDMA. */
  public static boolean usesRdma(Channel channel) {
    return requireNonNull(channel, "channel") instanceof RdmaSocketChannel ours && ours.usesRdma();
  }

  /** What its channels have done so far. */
  public ChannelStats stats() {
    return transport.stats();
  }

  /**
   * Closes its socket channels, and releases their queue pairs and buffers. It waits, so call it
   * outside their event loops. Idempotent.
   */
  @Override
  public void close() {
    transport.close();
  }
}
