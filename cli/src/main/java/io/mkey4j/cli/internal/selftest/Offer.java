package io.mkey4j.cli.internal.selftest;

import io.mkey4j.cli.internal.device.Failure;
import io.mkey4j.verbs.RemoteKey;
import io.mkey4j.verbs.internal.util.Ranges;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;

/** A key, and the parts of the test memory that it should show, one after the other. */
record Offer(RemoteKey key, List<Extent> extents) {
  record Extent(long offset, long length) {}

  /** A key to the memory from {@code offset} on, cut at each multiple of the chunk size. */
  static Offer of(RemoteKey key, int offset) {
    List<Extent> extents = new ArrayList<>();
    int end = offset + (int) key.length();
    for (int at = offset; at < end; ) {
      int next = Math.min(end, (at / CheckFixture.CHUNK + 1) * CheckFixture.CHUNK);
      extents.add(new Extent(at, next - at));
      at = next;
    }
    return new Offer(key, extents);
  }

  byte[] encode() {
    ByteBuffer out =
        ByteBuffer.allocate(RemoteKey.ENCODED_LENGTH + 8 * extents.size()).put(key.encode());
    extents.forEach(
        extent ->
            out.putInt(Math.toIntExact(extent.offset())).putInt(Math.toIntExact(extent.length())));
    return out.array();
  }

  static Offer decode(ByteBuffer in) {
    RemoteKey key = RemoteKey.decode(in);
    List<Extent> extents = new ArrayList<>();
    long total = 0;
    while (in.hasRemaining()) {
      Extent extent = new Extent(in.getInt(), in.getInt());
      Ranges.checkPart(extent.offset(), extent.length(), CheckFixture.SIZE);
      extents.add(extent);
      total += extent.length();
    }
    if (total != key.length()) {
      throw new Failure(
          "the peer's key has %s bytes, but its parts have %s".formatted(key.length(), total));
    }
    return new Offer(key, extents);
  }
}
