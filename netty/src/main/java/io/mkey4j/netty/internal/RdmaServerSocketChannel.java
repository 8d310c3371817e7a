package io.mkey4j.netty.internal;

import io.netty.channel.socket.nio.NioServerSocketChannel;
import java.io.IOException;
import java.util.List;

/** Accepts TCP connections as {@link RdmaSocketChannel}s. */
public final class RdmaServerSocketChannel extends NioServerSocketChannel {
  private final Transport transport;

  public RdmaServerSocketChannel(Transport transport) {
    this.transport = transport;
  }

  @Override
  protected int doReadMessages(List<Object> accepted) throws IOException {
    java.nio.channels.SocketChannel socket = javaChannel().accept();
    if (socket == null) {
      return 0;
    }
    try {
      accepted.add(new RdmaSocketChannel(this, transport, socket));
    } catch (RuntimeException e) {
      socket.close();
      throw e;
    }
    return 1;
  }
}
