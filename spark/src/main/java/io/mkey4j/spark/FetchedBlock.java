package io.mkey4j.spark;

import io.mkey4j.ksm.SharedBuffer;
import io.netty.buffer.Unpooled;
import java.io.IOException;
import java.io.InputStream;
import java.lang.invoke.VarHandle;
import java.nio.ByteBuffer;
import java.util.Objects;
import java.util.concurrent.atomic.AtomicInteger;
import org.apache.spark.network.buffer.ManagedBuffer;

/**
 * A block in a pooled buffer, which goes back to the pool with Spark's last reference. Its bytes
 * outlast the pool.
 */
final class FetchedBlock extends ManagedBuffer {
  private final SharedBuffer buffer;
  private final ByteBuffer bytes;
  private final int length;
  private final AtomicInteger references = new AtomicInteger(1);

  FetchedBlock(SharedBuffer buffer) {
    this.buffer = buffer;
    this.bytes = buffer.sharedView();
    this.length = (int) buffer.buffer().length();
  }

  @Override
  public long size() {
    return length;
  }

  @Override
  public ByteBuffer nioByteBuffer() {
    return bytes.slice(0, length);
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
      buffer.release();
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

  private final class Bytes extends InputStream {
    private final ByteBuffer view = nioByteBuffer();

    @Override
    public int read() throws IOException {
      if (!view.hasRemaining()) {
        return -1;
      }
      checkStillOurs();
      int value = Byte.toUnsignedInt(view.get());
      checkStillOurs();
      return value;
    }

    @Override
    public int read(byte[] target, int offset, int most) throws IOException {
      Objects.checkFromIndexSize(offset, most, target.length);
      if (!view.hasRemaining()) {
        return most == 0 ? 0 : -1;
      }
      int count = Math.min(most, view.remaining());
      checkStillOurs();
      view.get(target, offset, count);
      checkStillOurs();
      return count;
    }

    @Override
    public int available() {
      return view.remaining();
    }

    // Also after a copy: a task that ends releases its blocks under a thread that it started.
    private void checkStillOurs() throws IOException {
      VarHandle.acquireFence();
      if (references.get() <= 0) {
        throw new IOException("the block has been released");
      }
    }
  }
}
