package io.mkey4j.spark;

import java.util.ArrayDeque;
import java.util.Deque;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.function.BiFunction;
import org.apache.spark.network.shuffle.BlockFetchingListener;
import org.apache.spark.network.shuffle.BlockStoreClient;
import org.apache.spark.network.shuffle.DownloadFileManager;
import org.apache.spark.network.shuffle.MergedBlocksMetaListener;
import org.apache.spark.network.shuffle.checksum.Cause;
import org.apache.spark.rpc.RpcAddress;
import org.apache.spark.rpc.RpcEnv;
import org.jspecify.annotations.Nullable;

/** What Spark's fetcher calls in place of its own client. It bounds the bytes in flight itself. */
final class RdmaBlockClient extends BlockStoreClient {
  private final BlockStoreClient sparks;
  private final BiFunction<String, String, RemoteExecutor> connect;
  private final Fallbacks fallbacks;
  private final ThreadPoolExecutor threads;
  private final Map<String, RemoteExecutor> executors = new ConcurrentHashMap<>();

  /** {@code connect} is given a host and an executor's id. */
  RdmaBlockClient(
      RpcEnv rpc,
      BlockStoreClient sparks,
      int threadCount,
      BiFunction<String, String, RemoteExecutor> connect,
      Fallbacks fallbacks) {
    this.sparks = sparks;
    this.connect = connect;
    this.fallbacks = fallbacks;
    this.threads =
        org.apache.spark.util.ThreadUtils.newDaemonCachedThreadPool(
            "mkey4j-shuffle-fetch", threadCount, 60);
    Rpc.onDisconnect(rpc, this::disconnected);
  }

  @Override
  public void fetchBlocks(
      String host,
      int port,
      String executorId,
      String[] blockIds,
      BlockFetchingListener listener,
      @Nullable DownloadFileManager files) {
    // The chunks of a push-based shuffle lie with the shuffle service.
    if (!blockIds[0].startsWith("shuffle_")) {
      sparks.fetchBlocks(host, port, executorId, blockIds, listener, files);
      return;
    }
    RemoteExecutor remote = executors.computeIfAbsent(executorId, id -> connect.apply(host, id));
    threads.execute(
        () -> {
          Deque<String> left = new ArrayDeque<>(List.of(blockIds));
          try {
            try {
              remote.fetch(
                  blockIds, files, block -> listener.onBlockFetchSuccess(left.remove(), block));
            } catch (RemoteExecutor.Unavailable e) {
              fallbacks.note(e.kind, String.valueOf(e.getMessage()));
              sparks.fetchBlocks(
                  host, port, executorId, left.toArray(String[]::new), listener, files);
            }
          } catch (Throwable e) {
            // Spark turns the first into a fetch failure, and logs each.
            listener.onBlockFetchFailure(Objects.requireNonNullElse(left.peek(), blockIds[0]), e);
          }
        });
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
  public void close() {
    threads.shutdownNow();
    executors.values().forEach(RemoteExecutor::disconnect);
  }

  // Executors come and go, and each would leave a queue pair. A fetch may hold the session, so
  // this does not wait for it on a thread of the RPC.
  private void disconnected(RpcAddress address) {
    for (RemoteExecutor remote : executors.values()) {
      if (remote.isAt(address) && !threads.isShutdown()) {
        threads.execute(remote::disconnect);
      }
    }
  }
}
