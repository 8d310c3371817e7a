package io.mkey4j.spark;

import java.util.ArrayDeque;
import java.util.Deque;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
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
  private record Peer(RemoteExecutor executor, CompletableFuture<Boolean> last) {}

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
      Deque<String> left = new ArrayDeque<>(List.of(blockIds));
      var unused =
          submit(host, executorId, remote -> fetch(remote, left, listener, files))
              .exceptionally(
                  failure -> {
                    leaveToSpark(failure, left, listener, bySpark);
                    return false;
                  });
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

  /** Takes each block from {@code left} once the listener has it. */
  private void fetch(
      RemoteExecutor remote,
      Deque<String> left,
      BlockFetchingListener listener,
      @Nullable DownloadFileManager files) {
    try {
      checkOpen();
      remote.fetch(
          left.toArray(String[]::new),
          files,
          block -> {
            listener.onBlockFetchSuccess(left.element(), block);
            left.remove();
          });
    } catch (Unavailable e) {
      throw new CompletionException(e);
    }
  }

  // Also for a task that never ran, as when no thread could start.
  private void leaveToSpark(
      Throwable failure,
      Deque<String> left,
      BlockFetchingListener listener,
      Consumer<String[]> bySpark) {
    if (left.isEmpty()) {
      return;
    }
    try {
      Throwable cause = Objects.requireNonNullElse(failure.getCause(), failure);
      if (cause instanceof Unavailable known) {
        fallbacks.note(known.kind, String.valueOf(known.getMessage()));
      } else {
        fallbacks.note(Fallbacks.Kind.READ, cause.toString());
      }
      bySpark.accept(left.toArray(String[]::new));
    } catch (Throwable e) {
      listener.onBlockFetchFailure(left.element(), e);
    }
  }

  private synchronized void checkOpen() throws Unavailable {
    if (closed) {
      throw new Unavailable(Fallbacks.Kind.UNUSABLE, "this executor is stopping");
    }
  }

  private synchronized CompletableFuture<Boolean> submit(
      String host, String executorId, Consumer<RemoteExecutor> task) throws Unavailable {
    checkOpen();
    Peer peer = peers.get(executorId);
    if (peer == null) {
      peers.values().removeIf(each -> each.last.isDone() && each.executor.isForgettable());
      peer =
          new Peer(
              new RemoteExecutor(context, host, executorId),
              CompletableFuture.completedFuture(true));
    }
    peer.executor.checkNotPaused();
    Peer next = then(peer, task);
    peers.put(executorId, next);
    return next.last;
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
        peer.last.handleAsync(
            (result, failure) -> {
              task.accept(peer.executor);
              return true;
            },
            threads));
  }
}
