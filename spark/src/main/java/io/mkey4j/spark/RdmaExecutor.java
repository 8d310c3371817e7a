package io.mkey4j.spark;

import io.mkey4j.ksm.BufferPool;
import io.mkey4j.ksm.DomainStats;
import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.Connection;
import java.net.InetAddress;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.UUID;
import java.util.concurrent.atomic.LongAdder;
import org.apache.spark.SparkEnv;
import org.apache.spark.rpc.RpcEndpointRef;
import org.apache.spark.rpc.RpcEnv;
import org.apache.spark.shuffle.ShuffleReader;
import org.apache.spark.storage.BlockManager;
import org.apache.spark.util.RpcUtils;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** One executor's device, its server of keys and its client. */
final class RdmaExecutor {
  private static final Logger LOG = LoggerFactory.getLogger(RdmaShuffleManager.class);
  private static final int SERVER_THREADS = 4;

  private final KeyDomain domain;
  private final Fallbacks fallbacks;
  private final LongAdder bytesRead = new LongAdder();
  private final Deque<Runnable> closers = new ArrayDeque<>();
  private final BufferPool pool;
  private final MapOutputs outputs;
  private final ReaderRedirect redirect;

  /** Takes over the domain, even if this fails. */
  RdmaExecutor(SparkEnv spark, KeyDomain domain, ShuffleOptions options, Fallbacks fallbacks)
      throws Exception {
    this.domain = domain;
    this.fallbacks = fallbacks;
    closers.push(domain::close);
    try {
      BlockManager blocks = spark.blockManager();
      String host = blocks.blockManagerId().host();
      InetAddress local = InetAddress.getByName(host);
      Connection.Builder readers =
          Connection.builder(domain.protectionDomain()).localAddress(local);
      Connection.Builder responders =
          Connection.builder(domain.protectionDomain()).localAddress(local).depth(1);
      // A device without a usable port is found out here, and not by each reader.
      responders.open().close();
      pool = domain.pool(Access.LOCAL_WRITE);
      closers.push(pool::close);
      outputs = new MapOutputs(domain, blocks::getLocalBlockData, options);
      // Ids alone may repeat, in another cluster or in an application's next attempt.
      String identity =
          "%s/%s/%s"
              .formatted(
                  spark.conf().get("spark.app.id", ""), spark.executorId(), UUID.randomUUID());
      BlockServer server = new BlockServer(identity, outputs, responders);
      closers.push(server::close);

      // An executor's own RPC environment only calls out, so serving takes a second one.
      RpcEnv rpc =
          RpcEnv.create(
              "mkey4j-shuffle",
              host,
              host,
              options.port(),
              spark.conf(),
              spark.securityManager(),
              SERVER_THREADS,
              false);
      closers.push(rpc::shutdown);
      Rpc.serve(rpc, BlockServer.NAME, server);
      Rpc.onDisconnect(rpc, server::disconnected);
      RpcEndpointRef directory =
          RpcUtils.makeDriverRef(Directory.NAME, spark.conf(), spark.rpcEnv());
      RdmaBlockClient client =
          new RdmaBlockClient(
              blocks.blockStoreClient(),
              new RemoteExecutor.Context(
                  new ServerFinder(rpc, directory, options.timeout()),
                  readers,
                  pool,
                  options.timeout(),
                  bytesRead),
              options.threads(),
              fallbacks);
      closers.push(client::close);
      redirect = new ReaderRedirect(blocks, client, options.ownBlocks());
      Rpc.ask(
          directory,
          options.batchDeadline(),
          Directory.ADD,
          spark.executorId(),
          rpc.address().port(),
          identity);
      LOG.info(
          "shuffle blocks are served and read by RDMA on {}",
          domain.protectionDomain().deviceName());
    } catch (Throwable e) {
      close();
      throw e;
    }
  }

  long bytesRead() {
    return bytesRead.sum();
  }

  DomainStats stats() {
    return domain.stats();
  }

  void redirect(ShuffleReader<?, ?> reader) {
    try {
      redirect.apply(reader);
    } catch (IllegalAccessException | IllegalArgumentException e) {
      fallbacks.note(Fallbacks.Kind.UNUSABLE, "this release of Spark has another reader: " + e);
    }
  }

  void forget(int shuffleId) {
    outputs.forget(shuffleId);
    pool.trim();
  }

  /** Releases everything, newest first, and logs what fails. */
  synchronized void close() {
    while (!closers.isEmpty()) {
      try {
        closers.pop().run();
      } catch (RuntimeException e) {
        LOG.warn("part of the RDMA shuffle could not be closed", e);
      }
    }
  }
}
