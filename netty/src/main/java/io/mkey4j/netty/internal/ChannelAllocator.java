package io.mkey4j.netty.internal;

import io.mkey4j.netty.RegisteredByteBufAllocator;
import io.netty.buffer.AbstractByteBufAllocator;
import io.netty.buffer.ByteBuf;
import io.netty.buffer.ByteBufAllocator;

/** As {@link RdmaChannels#allocator}. */
final class ChannelAllocator extends AbstractByteBufAllocator {
  private final RegisteredByteBufAllocator registered;

  ChannelAllocator(RegisteredByteBufAllocator registered) {
    super(true);
    this.registered = registered;
  }

  @Override
  public boolean isDirectBufferPooled() {
    return true;
  }

  // Without Unsafe, the superclass would give a heap buffer.
  @Override
  public ByteBuf buffer(int initialCapacity) {
    return directBuffer(initialCapacity);
  }

  @Override
  public ByteBuf buffer(int initialCapacity, int maxCapacity) {
    return directBuffer(initialCapacity, maxCapacity);
  }

  @Override
  protected ByteBuf newHeapBuffer(int initialCapacity, int maxCapacity) {
    return ByteBufAllocator.DEFAULT.heapBuffer(initialCapacity, maxCapacity);
  }

  @Override
  protected ByteBuf newDirectBuffer(int initialCapacity, int maxCapacity) {
    return (initialCapacity < Sender.LARGE ? ByteBufAllocator.DEFAULT : registered)
        .directBuffer(initialCapacity, maxCapacity);
  }
}
