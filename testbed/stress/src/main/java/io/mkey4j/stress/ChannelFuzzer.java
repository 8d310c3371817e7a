package io.mkey4j.stress;

import io.mkey4j.netty.internal.wire.Frame;
import io.mkey4j.netty.internal.wire.Message;
import io.netty.buffer.ByteBuf;
import io.netty.buffer.Unpooled;
import java.net.ProtocolException;
import java.nio.ByteBuffer;

/**
 * Jazzer's target for what a channel's peer sends. A decoder either refuses with a {@link
 * ProtocolException}, or accounts for every byte that it takes.
 */
public final class ChannelFuzzer {
  private ChannelFuzzer() {}

  public static void fuzzerTestOneInput(byte[] input) {
    try {
      Message message = Message.decode(ByteBuffer.wrap(input));
      check(message.window() >= 0 && message.body().remaining() == input.length - 8);
      check(message.type() != Message.Type.KEY || message.key().length() > 0);
    } catch (ProtocolException refused) {
      check(refused.getMessage() != null);
    }
    ByteBuf in = Unpooled.wrappedBuffer(input);
    try {
      int taken = 0;
      for (Frame frame; (frame = Frame.decode(in)) != null; ) {
        taken += 4 + frame.body().remaining();
      }
      check(in.readerIndex() == taken && in.readableBytes() < 4 + 1024);
    } catch (ProtocolException refused) {
      check(refused.getMessage() != null);
    }
  }

  private static void check(boolean holds) {
    if (!holds) {
      throw new AssertionError();
    }
  }
}
