package io.mkey4j.spark;

import java.util.ArrayDeque;
import java.util.Deque;
import java.util.List;
import java.util.Objects;
import java.util.function.Consumer;
import org.apache.spark.network.buffer.ManagedBuffer;
import org.apache.spark.network.shuffle.BlockFetchingListener;
import org.apache.spark.network.shuffle.BlockStoreClient;
import org.apache.spark.network.shuffle.DownloadFileManager;
import org.apache.spark.network.shuffle.MergedBlocksMetaListener;
import org.apache.spark.network.shuffle.checksum.Cause;
import org.jspecify.annotations.Nullable;

/**
 * What one reader's fetcher calls in place of Spark's client. That bounds the bytes in flight
 * itself.
 */
final class RdmaBlockClient extends BlockStoreClient {
  private final BlockStoreClient sparks;
  private final @Nullable Fetcher fetcher;
  private final Fallbacks fallbacks;
  private final StageBytes bytes;

  /** With no fetcher, it only counts what Spark fetches. */
  RdmaBlockClient(
      BlockStoreClient sparks, @Nullable Fetcher fetcher, Fallbacks fallbacks, StageBytes bytes) {
    this.sparks = sparks;
    this.fetcher = fetcher;
    this.fallbacks = fallbacks;
    this.bytes = bytes;
  }

  @Override
  public void fetchBlocks(
      String host,
      int port,
      String executorId,
      String[] blockIds,
      BlockFetchingListener listener,
      @Nullable DownloadFileManager files) {
    Deque<String> left = new ArrayDeque<>(List.of(blockIds));
    Consumer<Fallbacks.Kind> bySpark =
        kind ->
            sparks.fetchBlocks(
                host,
                port,
                executorId,
                left.toArray(String[]::new),
                counting(listener, kind),
                files);
    if (fetcher == null) {
      bySpark.accept(Fallbacks.Kind.UNUSABLE);
    } else if (!blockIds[0].startsWith("shuffle_")) {
      fallbacks.note(
          Fallbacks.Kind.MERGED, "the chunks of a push-based shuffle lie with the shuffle service");
      bySpark.accept(Fallbacks.Kind.MERGED);
    } else {
      var unused =
          fetcher
              .fetch(host, executorId, left, files, counting(listener, null)::onBlockFetchSuccess)
              .whenComplete(
                  (done, failure) -> {
                    if (!left.isEmpty()) {
                      leaveToSpark(failure, left, listener, bySpark);
                    }
                  });
    }
  }

  @Override
  public Cause diagnoseCorruption(
      String host,
      int port,
      String executorId,
      int shuffleId,
      long mapId,
      int reduceId,
      long checksum,
      String algorithm) {
    return sparks.diagnoseCorruption(
        host, port, executorId, shuffleId, mapId, reduceId, checksum, algorithm);
  }

  @Override
  public void getMergedBlockMeta(
      String host,
      int port,
      int shuffleId,
      int mergeId,
      int reduceId,
      MergedBlocksMetaListener listener) {
    sparks.getMergedBlockMeta(host, port, shuffleId, mergeId, reduceId, listener);
  }

  @Override
  public void close() {}

  private void leaveToSpark(
      Throwable failure,
      Deque<String> left,
      BlockFetchingListener listener,
      Consumer<Fallbacks.Kind> bySpark) {
    try {
      Throwable cause = Objects.requireNonNullElse(failure.getCause(), failure);
      Fallbacks.Kind kind = cause instanceof Unavailable known ? known.kind : Fallbacks.Kind.READ;
      fallbacks.note(
          kind,
          cause instanceof Unavailable ? String.valueOf(cause.getMessage()) : cause.toString());
      bySpark.accept(kind);
    } catch (Throwable e) {
      // After Netty's out-of-memory error, Spark waits until each has answered.
      left.forEach(id -> listener.onBlockFetchFailure(id, e));
    }
  }

  private BlockFetchingListener counting(
      BlockFetchingListener listener, Fallbacks.@Nullable Kind fallback) {
    return new BlockFetchingListener() {
      @Override
      public void onBlockFetchSuccess(String id, ManagedBuffer block) {
        bytes.add(fallback, block.size());
        listener.onBlockFetchSuccess(id, block);
      }

      @Override
      public void onBlockFetchFailure(String id, Throwable failure) {
        listener.onBlockFetchFailure(id, failure);
      }
    };
  }
}
