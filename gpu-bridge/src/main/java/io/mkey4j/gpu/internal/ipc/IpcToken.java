package io.mkey4j.gpu.internal.ipc;

import static java.util.Objects.requireNonNull;

import io.mkey4j.gpu.Vendor;
import io.mkey4j.gpu.internal.driver.Driver;
import io.mkey4j.verbs.internal.util.Ranges;
import io.mkey4j.verbs.internal.util.TokenHeader;
import java.nio.ByteBuffer;
import java.util.List;
import java.util.UUID;

/**
 * An exported range, in the format of docs/gpu.md.
 *
 * @param keysOnly version 2: there is no handle, {@code base} and {@code size} are the range's own,
 *     and {@code bufferId} stands for those of all its segments
 */
public record IpcToken(
    Vendor vendor,
    UUID device,
    UUID endpoint,
    UUID secret,
    long bufferId,
    long base,
    long size,
    ByteBuffer handle,
    long offset,
    long length,
    boolean keysOnly) {
  static final int SIZE = 96 + Driver.HANDLE_SIZE;

  private static final int MAGIC = 0x4d4b47;
  private static final int VERSION = 1;
  private static final int KEYS_ONLY_VERSION = 2;
  private static final List<Vendor> BY_CODE = List.of(Vendor.CUDA, Vendor.HIP, Vendor.ZE);

  public byte[] encode() {
    byte[] bytes = new byte[SIZE];
    ByteBuffer out =
        ByteBuffer.wrap(bytes)
            .putInt(MAGIC << 8 | (keysOnly ? KEYS_ONLY_VERSION : VERSION))
            .putInt(codeOf(vendor));
    for (UUID id : List.of(device, endpoint, secret)) {
      out.putLong(id.getMostSignificantBits()).putLong(id.getLeastSignificantBits());
    }
    out.putLong(bufferId)
        .putLong(base)
        .putLong(size)
        .putLong(offset)
        .putLong(length)
        .put(handle.duplicate());
    return bytes;
  }

  /** Throws {@link IllegalArgumentException} for anything that {@link #encode} does not write. */
  public static IpcToken decode(byte[] bytes) {
    ByteBuffer in =
        TokenHeader.open(
            "GPU token", requireNonNull(bytes, "token").clone(), MAGIC, KEYS_ONLY_VERSION, SIZE);
    int code = in.getInt();
    if (code < 1 || code > BY_CODE.size()) {
      throw new IllegalArgumentException("the GPU token has unknown vendor " + code);
    }
    UUID device = new UUID(in.getLong(), in.getLong());
    UUID endpoint = new UUID(in.getLong(), in.getLong());
    UUID secret = new UUID(in.getLong(), in.getLong());
    long bufferId = in.getLong();
    long base = in.getLong();
    long size = in.getLong();
    long offset = in.getLong();
    long length = in.getLong();
    Ranges.checkAddress(base, size);
    Ranges.checkPart(offset, length, size);
    return new IpcToken(
        BY_CODE.get(code - 1),
        device,
        endpoint,
        secret,
        bufferId,
        base,
        size,
        in.slice(),
        offset,
        length,
        bytes[3] == KEYS_ONLY_VERSION);
  }

  static int codeOf(Vendor vendor) {
    return BY_CODE.indexOf(vendor) + 1;
  }

  IpcHandleCache.Key key(boolean mapped) {
    return new IpcHandleCache.Key(
        endpoint,
        base,
        size,
        bufferId,
        keysOnly
            ? IpcHandleCache.Form.RANGE
            : mapped ? IpcHandleCache.Form.MAPPED : IpcHandleCache.Form.UNMAPPED);
  }

  byte[] handleBytes() {
    byte[] bytes = new byte[Driver.HANDLE_SIZE];
    handle.get(0, bytes);
    return bytes;
  }

  /** Leaves out the secret and the handle. */
  @Override
  public String toString() {
    return "%s bytes of %s memory at 0x%x".formatted(length, vendor, base + offset);
  }
}
