package io.mkey4j.mlx5.internal.command;

import java.nio.ByteBuffer;
import org.jspecify.annotations.Nullable;

/**
 * A field of a firmware command. Commands are big-endian, and bit 0 is the top bit of byte 0.
 *
 * @param struct the layout's name in Linux's {@code mlx5_ifc.h}; null where Linux lacks the field
 * @param offset bits from the start of that layout
 * @param width bits: up to 32 within one word, or 64; a wider field is copied as bytes
 */
public record Field(@Nullable String struct, String member, int offset, int width) {
  void set(ByteBuffer command, long value) {
    set(command, 0, value);
  }

  /** Sets the field of a zeroed layout that starts at byte {@code base}. */
  void set(ByteBuffer command, int base, long value) {
    if (width == Long.SIZE) {
      command.putLong(base + byteOffset(), value);
    } else if (value >>> width == 0) {
      int word = base + byteOffset();
      command.putInt(word, command.getInt(word) | (int) value << shift());
    } else {
      throw new IllegalArgumentException(
          "0x%x does not fit the %s bits of %s".formatted(value, width, member));
    }
  }

  public long get(ByteBuffer reply) {
    return width == Long.SIZE
        ? reply.getLong(byteOffset())
        : reply.getInt(byteOffset()) >>> shift() & (1L << width) - 1;
  }

  boolean isSet(ByteBuffer reply) {
    return get(reply) != 0;
  }

  int byteOffset() {
    return offset / Integer.SIZE * Integer.BYTES;
  }

  private int shift() {
    return Integer.SIZE - offset % Integer.SIZE - width;
  }
}
