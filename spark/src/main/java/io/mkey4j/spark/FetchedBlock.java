package io.mkey4j.spark;

import io.mkey4j.ksm.PooledBuffer;
import io.netty.buffer.Unpooled;
import java.io.IOException;
import java.io.InputStream;
import java.lang.invoke.VarHandle;
import java.nio.ByteBuffer;
import java.util.Objects;
import java.util.concurrent.atomic.AtomicInteger;
import org.apache.spark.network.buffer.ManagedBuffer;

/** A block in a pooled buffer, which goes back to the pool with Spark's last reference. */
final class FetchedBlock extends ManagedBuffer {
  private final PooledBuffer buffer;
  private final AtomicInteger references = new AtomicInteger(1);

  FetchedBlock(PooledBuffer buffer) {
    this.buffer = buffer;
  }

  @Override
  public long size() {
    return buffer.length();
  }

  @Override
  public ByteBuffer nioByteBuffer() {
    return buffer.view();
  }

  @Override
  public InputStream createInputStream() {
    return new Bytes();
  }

  @Override
  public ManagedBuffer retain() {
    references.incrementAndGet();
    return this;
  }

  @Override
  public ManagedBuffer release() {
    if (references.decrementAndGet() == 0) {
      buffer.close();
    }
    return this;
  }

  @Override
  public Object convertToNetty() {
    return Unpooled.wrappedBuffer(nioByteBuffer());
  }

  @Override
  public Object convertToNettyForSsl() {
    return convertToNetty();
  }

  /** Any length, through one view after another. */
  private final class Bytes extends InputStream {
    private static final int VIEW = 1 << 30;

    private ByteBuffer view = ByteBuffer.allocate(0);
    private long viewed;

    @Override
    public int read() throws IOException {
      if (!next()) {
        return -1;
      }
      int value = Byte.toUnsignedInt(view.get());
      checkStillOurs();
      return value;
    }

    @Override
    public int read(byte[] bytes, int offset, int length) throws IOException {
      Objects.checkFromIndexSize(offset, length, bytes.length);
      if (!next()) {
        return length == 0 ? 0 : -1;
      }
      int count = Math.min(length, view.remaining());
      view.get(bytes, offset, count);
      checkStillOurs();
      return count;
    }

    @Override
    public int available() {
      return (int) Math.min(Integer.MAX_VALUE, view.remaining() + size() - viewed);
    }

    // After the copy: a stopping executor closes the pool under its tasks, and a view then reads
    // zeros.
    private void checkStillOurs() throws IOException {
      VarHandle.acquireFence();
      try {
        long unused = buffer.address();
      } catch (IllegalStateException e) {
        throw new IOException("the block has been released, or this executor is stopping", e);
      }
    }

    private boolean next() throws IOException {
      if (!view.hasRemaining() && viewed == size()) {
        return false;
      }
      if (!view.hasRemaining()) {
        checkStillOurs();
        view = buffer.view(viewed, (int) Math.min(VIEW, size() - viewed));
        viewed += view.remaining();
      }
      return true;
    }
  }
}
