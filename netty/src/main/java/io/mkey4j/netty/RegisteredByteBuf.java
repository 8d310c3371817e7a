package io.mkey4j.netty;

import static java.util.Objects.requireNonNull;

import io.mkey4j.ksm.SharedBuffer;
import io.netty.buffer.AbstractReferenceCountedByteBuf;
import io.netty.buffer.ByteBuf;
import io.netty.buffer.ByteBufAllocator;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.channels.ClosedChannelException;
import java.nio.channels.FileChannel;
import java.nio.channels.GatheringByteChannel;
import java.nio.channels.ScatteringByteChannel;
import org.jspecify.annotations.Nullable;

/**
 * A direct buffer in a pool. Netty's own direct buffers allocate differently in 4.1 and 4.2, and
 * some need Unsafe, so this builds on the abstract class and a {@code ByteBuffer} alone.
 */
final class RegisteredByteBuf extends AbstractReferenceCountedByteBuf {
  private static final ByteBuffer RELEASED = ByteBuffer.allocate(0);
  private static final int STREAM_CHUNK = 8192;
  private static final int LINEAR_GROWTH = 4 << 20;

  private final RegisteredByteBufAllocator allocator;
  // One of these two holds the bytes. The second is for an allocator that falls back.
  private @Nullable SharedBuffer shared;
  private @Nullable ByteBuf unregistered;
  private int capacity;

  // Used only by index, so that threads may read at once.
  private ByteBuffer bytes;

  RegisteredByteBuf(RegisteredByteBufAllocator allocator, SharedBuffer shared, int maxCapacity) {
    super(maxCapacity);
    this.allocator = allocator;

    this.shared = shared;
    this.bytes = shared.sharedView();
    this.capacity = (int) shared.buffer().length();
  }

  @Override
  public int capacity() {
    return capacity;
  }

  @Override
  public ByteBuf capacity(int newCapacity) {
    checkNewCapacity(newCapacity);
    if (newCapacity >= capacity
        && newCapacity <= (shared != null ? shared.buffer().length() : bytes.capacity())) {
      capacity = newCapacity;
      return this;
    }
    int room = roomFor(newCapacity);
    SharedBuffer taken = take(room, newCapacity);
    ByteBuf other = taken == null ? ByteBufAllocator.DEFAULT.directBuffer(room, room) : null;
    ByteBuffer moved =
        taken != null ? taken.sharedView() : requireNonNull(other).nioBuffer(0, room);
    moved.put(0, bytes, 0, Math.min(capacity, newCapacity));
    SharedBuffer oldShared = shared;
    ByteBuf oldUnregistered = unregistered;
    bytes = moved;
    shared = taken;
    unregistered = other;
    capacity = newCapacity;
    trimIndicesToCapacity(newCapacity);
    release(oldShared, oldUnregistered);
    return this;
  }

  @Override
  protected void deallocate() {
    // Netty's check of the reference count can be switched off, and the bytes get another owner.
    bytes = RELEASED;
    release(shared, unregistered);
  }

  @Override
  public ByteBufAllocator alloc() {
    return allocator;
  }

  @SuppressWarnings("deprecation")
  @Override
  public ByteOrder order() {
    return ByteOrder.BIG_ENDIAN;
  }

  @Override
  public @Nullable ByteBuf unwrap() {
    return null;
  }

  @Override
  public boolean isDirect() {
    return true;
  }

  @Override
  public boolean isContiguous() {
    return true;
  }

  @Override
  public boolean hasArray() {
    return false;
  }

  @Override
  public byte[] array() {
    throw new UnsupportedOperationException("a direct buffer has no array");
  }

  @Override
  public int arrayOffset() {
    throw new UnsupportedOperationException("a direct buffer has no array");
  }

  @Override
  public boolean hasMemoryAddress() {
    return unregistered == null || unregistered.hasMemoryAddress();
  }

  @Override
  public long memoryAddress() {
    ensureAccessible();
    return shared != null
        ? shared.buffer().address()
        : requireNonNull(unregistered).memoryAddress();
  }

  @Override
  public int nioBufferCount() {
    return 1;
  }

  @Override
  public ByteBuffer nioBuffer(int index, int length) {
    checkIndex(index, length);
    return bytes.slice(index, length);
  }

  @Override
  public ByteBuffer internalNioBuffer(int index, int length) {
    return nioBuffer(index, length);
  }

  @Override
  public ByteBuffer[] nioBuffers(int index, int length) {
    return new ByteBuffer[] {nioBuffer(index, length)};
  }

  @Override
  public ByteBuf copy(int index, int length) {
    ByteBuffer source = nioBuffer(index, length);
    return allocator.directBuffer(length, maxCapacity()).writeBytes(source);
  }

  @Override
  public ByteBuf getBytes(int index, ByteBuf target, int targetIndex, int length) {
    checkDstIndex(index, length, targetIndex, target.capacity());
    target.setBytes(targetIndex, bytes.slice(index, length));
    return this;
  }

  @Override
  public ByteBuf getBytes(int index, byte[] target, int targetIndex, int length) {
    checkDstIndex(index, length, targetIndex, target.length);
    bytes.get(index, target, targetIndex, length);
    return this;
  }

  @Override
  public ByteBuf getBytes(int index, ByteBuffer target) {
    target.put(nioBuffer(index, target.remaining()));
    return this;
  }

  @Override
  public ByteBuf getBytes(int index, OutputStream out, int length) throws IOException {
    checkIndex(index, length);
    if (out instanceof RangeFinder finder && shared != null) {
      finder.add(allocator.pool(), shared, index, length);
      return this;
    }
    byte[] chunk = new byte[Math.min(length, STREAM_CHUNK)];
    for (int done = 0; done < length; ) {
      int count = Math.min(chunk.length, length - done);
      bytes.get(index + done, chunk, 0, count);
      out.write(chunk, 0, count);
      done += count;
    }
    return this;
  }

  @Override
  public int getBytes(int index, GatheringByteChannel out, int length) throws IOException {
    return out.write(nioBuffer(index, length));
  }

  @Override
  public int getBytes(int index, FileChannel out, long position, int length) throws IOException {
    return out.write(nioBuffer(index, length), position);
  }

  @Override
  public ByteBuf setBytes(int index, ByteBuf source, int sourceIndex, int length) {
    checkSrcIndex(index, length, sourceIndex, source.capacity());
    source.getBytes(sourceIndex, bytes.slice(index, length));
    return this;
  }

  @Override
  public ByteBuf setBytes(int index, byte[] source, int sourceIndex, int length) {
    checkSrcIndex(index, length, sourceIndex, source.length);
    bytes.put(index, source, sourceIndex, length);
    return this;
  }

  @Override
  public ByteBuf setBytes(int index, ByteBuffer source) {
    nioBuffer(index, source.remaining()).put(source);
    return this;
  }

  @Override
  public int setBytes(int index, InputStream in, int length) throws IOException {
    checkIndex(index, length);
    byte[] read = new byte[length];
    int count = in.read(read, 0, length);
    if (count > 0) {
      bytes.put(index, read, 0, count);
    }
    return count;
  }

  @Override
  public int setBytes(int index, ScatteringByteChannel in, int length) throws IOException {
    try {
      return in.read(nioBuffer(index, length));
    } catch (ClosedChannelException closed) {
      return -1;
    }
  }

  @Override
  public int setBytes(int index, FileChannel in, long position, int length) throws IOException {
    try {
      return in.read(nioBuffer(index, length), position);
    } catch (ClosedChannelException closed) {
      return -1;
    }
  }

  @Override
  protected byte _getByte(int index) {
    return bytes.get(index);
  }

  @Override
  protected void _setByte(int index, int value) {
    bytes.put(index, (byte) value);
  }

  @Override
  protected short _getShort(int index) {
    return bytes.getShort(index);
  }

  @Override
  protected short _getShortLE(int index) {
    return Short.reverseBytes(bytes.getShort(index));
  }

  @Override
  protected void _setShort(int index, int value) {
    bytes.putShort(index, (short) value);
  }

  @Override
  protected void _setShortLE(int index, int value) {
    bytes.putShort(index, Short.reverseBytes((short) value));
  }

  @Override
  protected int _getInt(int index) {
    return bytes.getInt(index);
  }

  @Override
  protected int _getIntLE(int index) {
    return Integer.reverseBytes(bytes.getInt(index));
  }

  @Override
  protected void _setInt(int index, int value) {
    bytes.putInt(index, value);
  }

  @Override
  protected void _setIntLE(int index, int value) {
    bytes.putInt(index, Integer.reverseBytes(value));
  }

  @Override
  protected long _getLong(int index) {
    return bytes.getLong(index);
  }

  @Override
  protected long _getLongLE(int index) {
    return Long.reverseBytes(bytes.getLong(index));
  }

  @Override
  protected void _setLong(int index, long value) {
    bytes.putLong(index, value);
  }

  @Override
  protected void _setLongLE(int index, long value) {
    bytes.putLong(index, Long.reverseBytes(value));
  }

  @Override
  protected int _getUnsignedMedium(int index) {
    return Short.toUnsignedInt(_getShort(index)) << 8 | Byte.toUnsignedInt(_getByte(index + 2));
  }

  @Override
  protected int _getUnsignedMediumLE(int index) {
    return Integer.reverseBytes(_getUnsignedMedium(index)) >>> 8;
  }

  @Override
  protected void _setMedium(int index, int value) {
    _setShort(index, value >>> 8);
    _setByte(index + 2, value);
  }

  @Override
  protected void _setMediumLE(int index, int value) {
    _setMedium(index, Integer.reverseBytes(value) >>> 8);
  }

  // Netty grows a large buffer by 4 MiB at a time, and to move it each time is quadratic.
  private int roomFor(int newCapacity) {
    return newCapacity > capacity && newCapacity > LINEAR_GROWTH
        ? (int) Math.min(Long.highestOneBit(newCapacity - 1L) * 2, maxCapacity())
        : newCapacity;
  }

  private @Nullable SharedBuffer take(int room, int least) {
    if (room > least) {
      try {
        return allocator.take(room);
      } catch (OutOfMemoryError refused) {
        // The exact size may fit, or else its refusal is the one to report.
      }
    }
    return allocator.take(least);
  }

  private static void release(@Nullable SharedBuffer shared, @Nullable ByteBuf unregistered) {
    if (shared != null) {
      shared.release();
    } else {
      requireNonNull(unregistered).release();
    }
  }
}
