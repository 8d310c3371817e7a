package io.mkey4j.netty.internal;

import io.netty.channel.ChannelOption;
import io.netty.channel.socket.DefaultSocketChannelConfig;
import io.netty.channel.socket.nio.NioChannelOption;

/** A socket's options, which act on the channel's TCP connection. */
final class RdmaChannelConfig extends DefaultSocketChannelConfig {
  private final RdmaSocketChannel owner;

  RdmaChannelConfig(RdmaSocketChannel owner, java.net.Socket socket) {
    super(owner, socket);
    this.owner = owner;
  }

  @Override
  public <T> boolean setOption(ChannelOption<T> option, T value) {
    return option instanceof NioChannelOption
        ? owner.tcp.config().setOption(option, value)
        : super.setOption(option, value);
  }

  @Override
  public <T> T getOption(ChannelOption<T> option) {
    return option instanceof NioChannelOption
        ? owner.tcp.config().getOption(option)
        : super.getOption(option);
  }

  @Override
  protected void autoReadCleared() {
    owner.runNowOrSoon(owner.inbound::clearReadPending);
  }
}
