package io.mkey4j.sim.internal;

import io.mkey4j.sim.internal.command.CapabilityPages;
import io.mkey4j.sim.internal.command.Right;
import io.mkey4j.sim.internal.host.Replacement;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.internal.os.ProcessMemory;
import io.mkey4j.verbs.internal.seam.Peer;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.ArrayList;
import java.util.List;
import java.util.function.LongUnaryOperator;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * Moves bytes through keys. An access holds the key table's monitor, so none is under way once a
 * release has returned, and atomics exclude each other but not the CPU, as on a card.
 */
public final class SimPeer implements Peer {
  private record Piece(long address, int length) {}

  private final KeyTable keys;
  private final @Nullable SimPd pd;
  private volatile boolean closed;

  /** A peer connected to {@code pd}, or to every PD if that is null. */
  public SimPeer(KeyTable keys, @Nullable SimPd pd) {
    this.keys = keys;
    this.pd = pd;
  }

  @Override
  public byte[] read(int rkey, long iova, int length) {
    return read(Right.REMOTE_READ, rkey, iova, length);
  }

  public byte[] read(Right right, int key, long iova, int length) {
    if (length < 0) {
      throw new IllegalArgumentException("length must be 0 or more, not " + length);
    }
    synchronized (keys) {
      Transfer transfer = resolve(right, key, iova, length);
      byte[] bytes = new byte[length];
      transfer.copy(bytes, false);
      return bytes;
    }
  }

  /** Checks a peer's read now. The result fetches its bytes later, whatever became of the key. */
  Supplier<byte[]> readLater(int rkey, long iova, int length) {
    Transfer transfer;
    synchronized (keys) {
      transfer = resolve(Right.REMOTE_READ, rkey, iova, length);
    }
    return () -> {
      byte[] bytes = new byte[length];
      transfer.copy(bytes, false);
      return bytes;
    };
  }

  @Override
  public void write(int rkey, long iova, byte[] bytes) {
    write(Right.REMOTE_WRITE, rkey, iova, bytes);
  }

  public void write(Right right, int key, long iova, byte[] bytes) {
    synchronized (keys) {
      resolve(right, key, iova, bytes.length).copy(bytes, true);
    }
  }

  @Override
  public long fetchAdd(int rkey, long iova, long addend) {
    return update(rkey, iova, old -> old + addend);
  }

  @Override
  public long compareSwap(int rkey, long iova, long expected, long replacement) {
    return update(rkey, iova, old -> old == expected ? replacement : old);
  }

  @Override
  public void close() {
    closed = true;
  }

  private long update(int rkey, long iova, LongUnaryOperator operation) {
    ByteBuffer word = ByteBuffer.allocate(Long.BYTES).order(ByteOrder.nativeOrder());
    synchronized (keys) {
      Transfer transfer = resolve(Right.REMOTE_ATOMIC, rkey, iova, Long.BYTES);
      transfer.copy(word.array(), false);
      long old = word.getLong(0);
      long updated = operation.applyAsLong(old);
      if (updated != old) {
        transfer.copy(word.putLong(0, updated).array(), true);
      }
      return old;
    }
  }

  private Transfer resolve(Right right, int key, long iova, int length) {
    if (closed) {
      throw new IllegalStateException("the peer is closed");
    }
    Transfer transfer = new Transfer(right, key, iova, length);
    transfer.walk(pd, key, iova, length, 0);
    return transfer;
  }

  /** One access. All of it is resolved before any byte moves. */
  private final class Transfer {
    private final Right right;
    private final int topKey;
    private final long topIova;
    private final int total;
    private final List<Piece> pieces = new ArrayList<>();

    Transfer(Right right, int key, long iova, int length) {
      this.right = right;
      this.topKey = key;
      this.topIova = iova;
      this.total = length;
    }

    // Entries are looked up by value each time, so a stale one may reach somebody else's memory.
    void walk(@Nullable SimPd expectedPd, int value, long iova, int length, int hops) {
      Key key = keys.find(value);
      if (key == null) {
        throw refused("0x%x is not a live key".formatted(value));
      }
      check(key, expectedPd, iova, length, hops);
      long offset = iova - key.start;
      if (key instanceof Region region && length > 0) {
        if (region.watched
            && Replacement.isEvident(
                region.address + offset, key.pd.hca.specification().markMappings())) {
          region.watched = false;
          keys.report(
              key,
              "was used after its memory at 0x%x was replaced".formatted(region.address + offset));
        }
        pieces.add(new Piece(region.address + offset, length));
      } else if (key instanceof Alias alias) {
        if (!keys.isLive(alias.target)) {
          throw refused("the exporter has destroyed the key behind 0x%x".formatted(value));
        }
        walk(null, alias.target.value, iova, length, hops + 1);
      } else if (key instanceof ListKey list) {
        for (int done = 0; done < length; ) {
          ListKey.Entry entry = list.entryAt(offset + done);
          long within = offset + done - entry.offset();
          int piece = (int) Math.min(length - done, entry.size() - within);
          walk(key.pd, entry.lkey(), entry.address() + within, piece, hops + 1);
          done += piece;
        }
      }
    }

    private void check(Key key, @Nullable SimPd expectedPd, long iova, int length, int hops) {
      if (hops > CapabilityPages.MAX_INDIRECTION) {
        throw refused("keys are nested too deep");
      }
      if (expectedPd != null && key.pd != expectedPd) {
        throw refused("key 0x%x is in another protection domain".formatted(key.value));
      }
      Right needed = hops == 0 ? right : right.below();
      if (!needed.in(key.access)) {
        throw refused("key 0x%x lacks the right %s".formatted(key.value, needed));
      }
      if (!key.covers(iova, length)) {
        throw refused(
            "%s bytes at 0x%x are outside key 0x%x, which has %s bytes at 0x%x"
                .formatted(length, iova, key.value, key.length, key.start));
      }
      if (right == Right.REMOTE_ATOMIC && (iova % Long.BYTES != 0 || length != Long.BYTES)) {
        throw refused("0x%x is not one aligned 8-byte word of key 0x%x".formatted(iova, key.value));
      }
    }

    void copy(byte[] bytes, boolean store) {
      int offset = 0;
      for (Piece piece : pieces) {
        if (!ProcessMemory.copy(piece.address(), bytes, offset, piece.length(), store)) {
          throw refused(
              "the %s bytes at address 0x%x were unmapped or protected while registered"
                  .formatted(piece.length(), piece.address()));
        }
        offset += piece.length();
      }
    }

    private RdmaException refused(String why) {
      return new RdmaException(
          RdmaException.Reason.ACCESS_REFUSED,
          "%s of %s bytes at iova 0x%x through key 0x%x was refused: %s"
              .formatted(right, total, topIova, topKey, why));
    }
  }
}
