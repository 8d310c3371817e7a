package io.mkey4j.spark;

import java.util.ArrayDeque;
import java.util.Deque;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.CompletableFuture;
import java.util.function.Consumer;
import org.apache.spark.network.shuffle.BlockFetchingListener;
import org.apache.spark.network.shuffle.BlockStoreClient;
import org.apache.spark.network.shuffle.DownloadFileManager;
import org.apache.spark.network.shuffle.MergedBlocksMetaListener;
import org.apache.spark.network.shuffle.checksum.Cause;
import org.apache.spark.rpc.RpcAddress;
import org.jspecify.annotations.Nullable;

/** What Spark's fetcher calls in place of its own client. It bounds the bytes in flight itself. */
final class RdmaBlockClient extends BlockStoreClient {
  /** An executor, and the last task in its line. Each takes one thread at a time. */
  private record Peer(RemoteExecutor executor, CompletableFuture<?> last) {}

  private final BlockStoreClient sparks;
  private final RemoteExecutor.Context context;
  private final Fallbacks fallbacks;
  private final FetchThreads threads;
  private final Map<String, Peer> peers = new HashMap<>();
  private boolean closed;

  RdmaBlockClient(
      BlockStoreClient sparks,
      RemoteExecutor.Context context,
      int threadCount,
      Fallbacks fallbacks) {
    this.sparks = sparks;
    this.context = context;
    this.fallbacks = fallbacks;
    this.threads = new FetchThreads(threadCount);
    Rpc.onDisconnect(context.finder().rpc(), this::disconnected);
  }

  @Override
  public void fetchBlocks(
      String host,
      int port,
      String executorId,
      String[] blockIds,
      BlockFetchingListener listener,
      @Nullable DownloadFileManager files) {
    Consumer<String[]> bySpark =
        ids -> sparks.fetchBlocks(host, port, executorId, ids, listener, files);
    try {
      if (!blockIds[0].startsWith("shuffle_")) {
        throw new Unavailable(
            Fallbacks.Kind.MERGED,
            "the chunks of a push-based shuffle lie with the shuffle service");
      }
      submit(host, executorId, remote -> fetch(remote, blockIds, listener, files, bySpark));
    } catch (Unavailable e) {
      fallbacks.note(e.kind, String.valueOf(e.getMessage()));
      bySpark.accept(blockIds);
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
  public void close() {
    List<Peer> all;
    synchronized (this) {
      closed = true;
      all = List.copyOf(peers.values());
    }
    threads.close();
    all.forEach(peer -> peer.executor.disconnect());
  }

  private void fetch(
      RemoteExecutor remote,
      String[] blockIds,
      BlockFetchingListener listener,
      @Nullable DownloadFileManager files,
      Consumer<String[]> bySpark) {
    Deque<String> left = new ArrayDeque<>(List.of(blockIds));
    try {
      try {
        remote.fetch(
            blockIds,
            files,
            block -> {
              listener.onBlockFetchSuccess(left.element(), block);
              left.remove();
            });
      } catch (Unavailable e) {
        fallbacks.note(e.kind, String.valueOf(e.getMessage()));
        if (!left.isEmpty()) {
          bySpark.accept(left.toArray(String[]::new));
        }
      }
    } catch (Throwable e) {
      // Spark turns the first into a fetch failure, and logs each.
      listener.onBlockFetchFailure(Objects.requireNonNullElse(left.peek(), blockIds[0]), e);
    }
  }

  private synchronized void submit(String host, String executorId, Consumer<RemoteExecutor> task)
      throws Unavailable {
    if (closed) {
      throw new Unavailable(Fallbacks.Kind.UNUSABLE, "this executor is stopping");
    }
    Peer peer = peers.get(executorId);
    if (peer == null) {
      peers.values().removeIf(each -> each.last.isDone() && each.executor.isForgettable());
      peer =
          new Peer(
              new RemoteExecutor(context, host, executorId),
              CompletableFuture.completedFuture(true));
    }
    peer.executor.checkNotPaused();
    peers.put(executorId, then(peer, task));
  }

  // Executors come and go, and each would leave a queue pair. A fetch may hold the session, so
  // this does not wait for it on a thread of the RPC.
  private synchronized void disconnected(RpcAddress address) {
    peers.replaceAll(
        (id, peer) -> peer.executor.isAt(address) ? then(peer, RemoteExecutor::disconnect) : peer);
  }

  private Peer then(Peer peer, Consumer<RemoteExecutor> task) {
    return new Peer(
        peer.executor,
        peer.last.whenCompleteAsync((result, failure) -> task.accept(peer.executor), threads));
  }
}
