package io.mkey4j.cli.internal.selftest;

import io.mkey4j.cli.internal.device.Failure;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.RemoteKey;
import io.mkey4j.verbs.internal.seam.Peer;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.SplittableRandom;

/**
 * Proves that a key shows exactly the bytes, and has exactly the rights, that it should. It
 * overwrites the bytes that it checks.
 */
public final class KeyVerifier {
  private static final int REACH = 32;
  private static final int MANY_EXTENTS = 64;

  private final Peer peer;
  private final boolean atomics;
  private final SplittableRandom random = new SplittableRandom(1);
  private long moved;

  public KeyVerifier(Peer peer, boolean atomics) {
    this.peer = peer;
    this.atomics = atomics;
  }

  Peer peer() {
    return peer;
  }

  /** How many bytes went through a key and were found right. */
  long moved() {
    return moved;
  }

  String prove(Offer offer, MemoryAccessor memory) {
    RemoteKey key = offer.key();
    long length = key.length();
    if (offer.extents().size() > MANY_EXTENTS) {
      move(offer, memory, 0, Math.toIntExact(length));
    } else {
      endsAndCuts(offer, memory);
    }
    int aligned = (int) (-key.iova() & 7);
    if (has(key, Access.REMOTE_READ)) {
      refused("a read just before the key", () -> peer.read(key.rkey(), key.iova() - 1, 1));
      refused(
          "a read across the key's end", () -> peer.read(key.rkey(), key.iova() + length - 1, 2));
    } else {
      refused("a read without the right", () -> peer.read(key.rkey(), key.iova(), 1));
    }
    long writeAt = key.iova() + (has(key, Access.REMOTE_WRITE) ? length : 0);
    refused(
        "a write past the end or without the right",
        () -> peer.write(key.rkey(), writeAt, new byte[1]));
    if (has(key, Access.REMOTE_ATOMIC)) {
      refused(
          "an atomic before the key", () -> peer.fetchAdd(key.rkey(), key.iova() + aligned - 8, 1));
      refused(
          "an atomic past the key",
          () -> peer.fetchAdd(key.rkey(), (key.iova() + length) & -8L, 1));
    } else if (atomics) {
      refused(
          "an atomic without the right", () -> peer.fetchAdd(key.rkey(), key.iova() + aligned, 1));
    }
    return "%s at %s places; the rest refused".formatted(key.access(), offer.extents().size() + 1);
  }

  /** A quick proof for a key of any size: its ends and cuts, and the byte on either side. */
  String sample(Offer offer, MemoryAccessor memory) {
    RemoteKey key = offer.key();
    endsAndCuts(offer, memory);
    for (long offset : new long[] {-1, key.length()}) {
      refused(
          "a read at offset " + offset + ", outside the range,",
          () -> peer.read(key.rkey(), key.iova() + offset, 1));
    }
    int cuts = offer.extents().size() - 1;
    return "read and written at both ends%s; refused just outside"
        .formatted(cuts == 0 ? "" : " and across " + cuts + (cuts == 1 ? " cut" : " cuts"));
  }

  void revoked(RemoteKey key) {
    refused(
        "an access through a revoked key",
        () -> {
          if (has(key, Access.REMOTE_READ)) {
            peer.read(key.rkey(), key.iova(), 1);
          } else if (has(key, Access.REMOTE_WRITE)) {
            peer.write(key.rkey(), key.iova(), new byte[1]);
          } else {
            peer.fetchAdd(key.rkey(), (key.iova() + 7) & -8L, 1);
          }
        });
  }

  static void refused(String what, Runnable access) {
    try {
      access.run();
    } catch (RdmaException e) {
      if (e.reason() == RdmaException.Reason.ACCESS_REFUSED) {
        return;
      }
      throw e;
    }
    throw new Failure(what + " was allowed");
  }

  byte[] pattern(int length) {
    byte[] bytes = new byte[length];
    random.nextBytes(bytes);
    return bytes;
  }

  void same(String what, byte[] expected, byte[] actual) {
    int at = Arrays.mismatch(expected, actual);
    if (at >= 0) {
      throw new Failure(
          "%s has wrong bytes, from byte %s of %s".formatted(what, at, expected.length));
    }
    moved += expected.length;
  }

  private void endsAndCuts(Offer offer, MemoryAccessor memory) {
    long place = 0;
    around(offer, memory, place);
    for (Offer.Extent extent : offer.extents()) {
      place += extent.length();
      around(offer, memory, place);
    }
  }

  private void around(Offer offer, MemoryAccessor memory, long place) {
    RemoteKey key = offer.key();
    long from = Math.max(0, place - REACH);
    move(offer, memory, from, (int) (Math.min(key.length(), place + REACH) - from));
    if (has(key, Access.REMOTE_ATOMIC)) {
      long word = place - ((key.iova() + place) & 7);
      for (long at : new long[] {word - 8, word}) {
        if (at >= 0 && at + 8 <= key.length()) {
          count(offer, memory, at);
        }
      }
    }
  }

  private void move(Offer offer, MemoryAccessor memory, long at, int length) {
    RemoteKey key = offer.key();
    if (has(key, Access.REMOTE_READ)) {
      byte[] bytes = pattern(length);
      put(offer, memory, at, bytes);
      same("a read at offset " + at, bytes, peer.read(key.rkey(), key.iova() + at, length));
    }
    if (has(key, Access.REMOTE_READ_WRITE)) {
      byte[] bytes = pattern(length);
      peer.write(key.rkey(), key.iova() + at, bytes);
      // Only a read after a write proves that it has landed.
      peer.read(key.rkey(), key.iova() + at, 1);
      same("a write at offset " + at, bytes, get(offer, memory, at, length));
    }
  }

  private void count(Offer offer, MemoryAccessor memory, long at) {
    RemoteKey key = offer.key();
    long value = random.nextLong();
    put(offer, memory, at, word(value));
    same(
        "a fetch-and-add at offset " + at,
        word(value),
        word(peer.fetchAdd(key.rkey(), key.iova() + at, 41)));
    same(
        "a compare-and-swap at offset " + at,
        word(value + 41),
        word(peer.compareSwap(key.rkey(), key.iova() + at, value + 41, ~value)));
    same("memory after atomics at offset " + at, word(~value), get(offer, memory, at, Long.BYTES));
  }

  private static void put(Offer offer, MemoryAccessor memory, long at, byte[] bytes) {
    int done = 0;
    for (Offer.Extent part : parts(offer, at, bytes.length)) {
      memory.put(part.offset(), Arrays.copyOfRange(bytes, done, done + (int) part.length()));
      done += (int) part.length();
    }
  }

  private static byte[] get(Offer offer, MemoryAccessor memory, long at, int length) {
    ByteBuffer bytes = ByteBuffer.allocate(length);
    parts(offer, at, length)
        .forEach(part -> bytes.put(memory.get(part.offset(), (int) part.length())));
    return bytes.array();
  }

  private static List<Offer.Extent> parts(Offer offer, long at, int length) {
    List<Offer.Extent> parts = new ArrayList<>();
    long start = 0;
    for (Offer.Extent extent : offer.extents()) {
      long from = Math.max(at, start);
      long to = Math.min(at + length, start + extent.length());
      if (from < to) {
        parts.add(new Offer.Extent(extent.offset() + from - start, to - from));
      }
      start += extent.length();
    }
    return parts;
  }

  private static byte[] word(long value) {
    return ByteBuffer.allocate(Long.BYTES).order(ByteOrder.nativeOrder()).putLong(value).array();
  }

  private static boolean has(RemoteKey key, Access right) {
    return key.access().includes(right);
  }
}
