package io.mkey4j.spark;

import io.mkey4j.ksm.GrantScope;
import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.ksm.KeyKind;
import io.mkey4j.ksm.Lease;
import io.mkey4j.ksm.Piece;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.RdmaException.Reason;
import io.mkey4j.verbs.RemoteKey;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Function;
import org.apache.spark.network.buffer.FileSegmentManagedBuffer;
import org.apache.spark.network.buffer.ManagedBuffer;
import org.apache.spark.storage.BlockId;
import org.apache.spark.storage.ShuffleBlockBatchId;
import org.apache.spark.storage.ShuffleBlockId;

/** Makes keys to this executor's map outputs, a batch of blocks at a time. */
final class MapOutputs {
  /** The keys of some blocks, in order, which end with the scope. */
  record Batch(List<RemoteKey> keys, GrantScope scope) {}

  // Up to here the stand-in's cost model finds a pooled key for each block faster.
  private static final int MAX_POOLED_KEYS = 512;

  private final KeyDomain domain;
  private final Function<BlockId, ManagedBuffer> blocks;
  private final long maxBytes;
  private final Duration deadline;
  private final int gathersAbove;
  private final AtomicInteger batches = new AtomicInteger();
  private final Map<Integer, Set<Path>> filesByShuffle = new ConcurrentHashMap<>();

  MapOutputs(KeyDomain domain, Function<BlockId, ManagedBuffer> blocks, ShuffleOptions options) {
    this.domain = domain;
    this.blocks = blocks;
    this.maxBytes = options.maxFileBytes();
    this.deadline = options.batchDeadline();
    // A trusted peer gets the windows' own keys, which cost nothing.
    this.gathersAbove =
        options.settings().get("ksm.trust_peers").equals("yes")
            ? Integer.MAX_VALUE
            : options.settings().get("ksm.grants").equals("created") ? 1 : MAX_POOLED_KEYS;
  }

  /** Throws {@link RdmaException} if there is no room for it, after a brief wait. */
  Batch open(String reader, String[] blockIds) {
    return Room.await(() -> tryOpen(reader, blockIds), () -> batches.get() > 0);
  }

  private Batch tryOpen(String reader, String[] blockIds) {
    batches.incrementAndGet();
    List<Lease> leases = new ArrayList<>();
    Batch batch;
    try {
      for (String id : blockIds) {
        FileSegmentManagedBuffer block = find(BlockId.apply(id));
        checkRoom(block.getLength());
        leases.add(
            domain.files().acquire(block.getFile().toPath(), block.getOffset(), block.getLength()));
        // The cache bounds only its idle windows, but those in use count towards the container too.
        checkRoom(domain.files().stats().bytes());
      }
      batch = new Batch(keysTo(leases), domain.scope("a batch of " + reader, deadline));
    } catch (Throwable e) {
      close(leases);
      throw e;
    }
    // Outside the try, since a scope closes what it refuses.
    batch.scope().<AutoCloseable>own(() -> close(leases));
    return batch;
  }

  /** Releases the keys of a shuffle whose files have gone. Those in use go with their batches. */
  void forget(int shuffleId) {
    Set<Path> files = filesByShuffle.remove(shuffleId);
    if (files != null) {
      files.forEach(domain.files()::invalidate);
    }
  }

  private void close(List<Lease> leases) {
    try {
      Lease.closeAll(leases);
    } finally {
      batches.decrementAndGet();
    }
  }

  private FileSegmentManagedBuffer find(BlockId id) {
    int shuffleId =
        id instanceof ShuffleBlockBatchId batch
            ? batch.shuffleId()
            : ((ShuffleBlockId) id).shuffleId();
    FileSegmentManagedBuffer block = (FileSegmentManagedBuffer) blocks.apply(id);
    filesByShuffle
        .computeIfAbsent(shuffleId, unused -> ConcurrentHashMap.newKeySet())
        .add(block.getFile().toPath());
    return block;
  }

  private void checkRoom(long bytes) {
    if (bytes > maxBytes) {
      throw new RdmaException(
          Reason.LIMIT,
          "the blocks being read need %s bytes, but files.max_bytes is %s"
              .formatted(bytes, maxBytes));
    }
  }

  private List<RemoteKey> keysTo(List<Lease> leases) {
    if (leases.size() > gathersAbove && domain.supports(KeyKind.GATHERED)) {
      try {
        return partsOfOneKey(leases);
      } catch (RdmaException e) {
        if (e.reason() != Reason.UNSUPPORTED && e.reason() != Reason.TOO_LARGE) {
          throw e;
        }
      }
    }
    return Lease.remoteAll(leases);
  }

  // The gathered key closes with the leases.
  private List<RemoteKey> partsOfOneKey(List<Lease> leases) {
    RemoteKey all =
        domain.gather(leases.stream().map(Piece::of).toList(), Access.REMOTE_READ).remote();
    List<RemoteKey> keys = new ArrayList<>();
    long offset = 0;
    for (Lease lease : leases) {
      keys.add(lease.length() == 0 ? lease.remote() : all.slice(offset, lease.length()));
      offset += lease.length();
    }
    return keys;
  }
}
