package io.mkey4j.spark;

import io.mkey4j.ksm.DomainStats;
import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.verbs.Connection;
import java.net.InetAddress;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.UUID;
import java.util.concurrent.atomic.LongAdder;
import org.apache.spark.SparkEnv;
import org.apache.spark.rpc.RpcEndpointRef;
import org.apache.spark.rpc.RpcEnv;
import org.apache.spark.storage.BlockManager;
import org.apache.spark.util.RpcUtils;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** One executor's device, its server of keys and its client. */
final class RdmaExecutor {
  private static final Logger LOG = LoggerFactory.getLogger(RdmaShuffleManager.class);
  private static final int SERVER_THREADS = 4;

  private final KeyDomain domain;

  private final Deque<Runnable> closers = new ArrayDeque<>();
  private final Buffers buffers;
  private final MapOutputs outputs;
  private final Fetcher fetcher;

  /** Takes over the domain, even if this fails. */
  RdmaExecutor(SparkEnv spark, KeyDomain domain, ShuffleOptions options, LongAdder bytesRead)
      throws Exception {
    this.domain = domain;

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
      buffers = new Buffers(domain, options.settings());
      closers.push(buffers::close);
      outputs = new MapOutputs(domain, blocks::getLocalBlockData, options);
      // Ids alone may repeat, in another cluster or in an application's next attempt.
      String identity =
          "%s/%s/%s"
              .formatted(
                  spark.conf().get("spark.app.id", ""), spark.executorId(), UUID.randomUUID());
      BlockServer server = new BlockServer(identity, outputs, responders);
      closers.push(server::close);

      PeerThreads answering = new PeerThreads("mkey4j-shuffle-serve", SERVER_THREADS);
      closers.push(answering::close);
      answering.every(
          options.timeout(),
          () -> answering.execute(() -> server.endIdle(options.sessionDeadline())));
      // An executor's own RPC environment only calls out, so serving takes a second one.
      RpcEnv rpc =
          RpcEnv.create(
              "mkey4j-shuffle",
              host,
              host,
              options.port(),
              spark.conf(),
              spark.securityManager(),
              1,
              false);
      closers.push(rpc::shutdown);
      Rpc.serve(rpc, BlockServer.NAME, answering, server);
      Rpc.onDisconnect(rpc, address -> answering.execute(() -> server.disconnected(address)));
      RpcEndpointRef directory =
          RpcUtils.makeDriverRef(Directory.NAME, spark.conf(), spark.rpcEnv());
      fetcher =
          new Fetcher(
              new RemoteExecutor.Context(
                  new ServerFinder(rpc, directory, options.timeout()),
                  readers,
                  buffers,
                  options.timeout(),
                  bytesRead),
              options.threads());
      closers.push(fetcher::close);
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

  Fetcher fetcher() {
    return fetcher;
  }

  boolean isLost() {
    return domain.isLost();
  }

  DomainStats stats() {
    return domain.stats();
  }

  void forget(int shuffleId) {
    outputs.forget(shuffleId);
    buffers.trim();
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
