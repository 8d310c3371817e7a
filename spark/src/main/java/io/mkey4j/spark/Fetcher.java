package io.mkey4j.spark;

import java.util.Deque;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.function.BiConsumer;
import java.util.function.Consumer;
import org.apache.spark.network.buffer.ManagedBuffer;
import org.apache.spark.network.shuffle.DownloadFileManager;
import org.apache.spark.rpc.RpcAddress;
import org.jspecify.annotations.Nullable;

/** Reads blocks from other executors by RDMA, for all of this one's tasks. */
final class Fetcher {
  /** An executor, and the last task in its line. Each takes one thread at a time. */
  private record Peer(RemoteExecutor executor, CompletableFuture<Boolean> last) {}

  private final RemoteExecutor.Context context;

  private final PeerThreads threads;
  private final Map<String, Peer> peers = new HashMap<>();
  private boolean closed;

  Fetcher(RemoteExecutor.Context context, int threadCount) {
    this.context = context;
    this.threads = new PeerThreads("mkey4j-shuffle-fetch", threadCount);
    Rpc.onDisconnect(context.finder().rpc(), this::disconnected);
    threads.every(context.timeout(), this::disconnectIdle);
  }

  /**
   * Gives each block to the receiver, and then takes it from {@code left}. It fails if any are
   * left, also for a task that never ran, as when no thread could start.
   */
  CompletableFuture<?> fetch(
      String host,
      String executorId,
      Deque<String> left,
      @Nullable DownloadFileManager files,
      BiConsumer<String, ManagedBuffer> receiver) {
    try {
      return submit(host, executorId, remote -> fetch(remote, left, files, receiver));
    } catch (Unavailable e) {
      return CompletableFuture.failedFuture(e);
    }
  }

  void close() {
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
      Deque<String> left,
      @Nullable DownloadFileManager files,
      BiConsumer<String, ManagedBuffer> receiver) {
    try {
      checkOpen();
      remote.fetch(
          left.toArray(String[]::new),
          files,
          block -> {
            receiver.accept(left.element(), block);
            left.remove();
          });
    } catch (Unavailable e) {
      throw new CompletionException(e);
    }
  }

  private synchronized void checkOpen() throws Unavailable {
    if (closed) {
      throw new Unavailable(
          Fallbacks.Kind.UNUSABLE, "this executor is stopping, or has lost its card");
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

  // A host that dies closes no socket.
  private synchronized void disconnectIdle() {
    peers.replaceAll(
        (id, peer) ->
            peer.last.isDone() && peer.executor.isIdle()
                ? then(peer, RemoteExecutor::disconnectIfIdle)
                : peer);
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
