package io.mkey4j.verbs.internal.util;

import static java.util.Objects.requireNonNull;

import java.nio.ByteBuffer;

/** The frame that tokens and addresses share: three letters, a version, and a fixed size. */
public final class TokenHeader {
  private TokenHeader() {}

  /**
   * Checks the frame, whose version may be from 1 to {@code newest}, and returns the bytes after
   * it.
   */
  public static ByteBuffer open(String what, byte[] bytes, int magic, int newest, int size) {
    ByteBuffer in = ByteBuffer.wrap(requireNonNull(bytes, what));
    if (bytes.length >= Integer.BYTES && in.getInt() >>> 8 != magic) {
      throw new IllegalArgumentException(
          "these bytes are no %s of mkey4j: they do not start with 0x%x".formatted(what, magic));
    }
    if (bytes.length >= Integer.BYTES && (bytes[3] < 1 || bytes[3] > newest)) {
      throw new IllegalArgumentException(
          "the %s has unknown version %s; this release reads %s"
              .formatted(
                  what,
                  Byte.toUnsignedInt(bytes[3]),
                  newest == 1 ? "version 1" : "versions 1 to " + newest));
    }
    if (bytes.length != size) {
      throw new IllegalArgumentException(
          "the %s is %s: %s bytes, not %s"
              .formatted(what, bytes.length < size ? "truncated" : "too long", bytes.length, size));
    }
    return in;
  }
}
