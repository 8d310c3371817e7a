package io.mkey4j.spark;

import static org.assertj.core.api.Assertions.assertThat;

import io.mkey4j.ksm.BufferPool;
import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.ksm.OwnedMemory;
import io.mkey4j.ksm.Settings;
import io.mkey4j.sim.SimulatedDevice;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.Connection;
import io.mkey4j.verbs.RdmaException;
import java.time.Duration;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.LongAdder;
import org.apache.spark.SecurityManager;
import org.apache.spark.SparkConf;
import org.apache.spark.network.buffer.ManagedBuffer;
import org.apache.spark.network.shuffle.BlockFetchingListener;
import org.apache.spark.rpc.RpcEnv;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import scala.Option;

@Tag("spark")
class RdmaBlockClientTest {
  private static final Duration PATIENCE = Duration.ofMinutes(1);

  @Test
  void theConnectionToAnExecutorClosesWhenThatExecutorGoes() {
    SimulatedDevice device = SimulatedDevice.builder().build();
    RpcEnv here = rpc();
    RpcEnv there = rpc();
    try (KeyDomain domain = KeyDomain.on(device.protectionDomain(), Settings.load());
        OwnedMemory block = domain.allocate(64, Access.REMOTE_READ.plus(Access.LOCAL_WRITE));
        BufferPool pool = domain.pool(Access.LOCAL_WRITE);
        Connection far = Connection.open(device.protectionDomain());
        RdmaBlockClient client =
            new RdmaBlockClient(
                here,
                null,
                1,
                (host, id) ->
                    new RemoteExecutor(
                        id,
                        () -> here.setupEndpointRef(there.address(), BlockServer.NAME),
                        Connection.builder(device.protectionDomain()),
                        pool,
                        PATIENCE,
                        new LongAdder()),
                new Fallbacks())) {
      Rpc.serve(
          there,
          BlockServer.NAME,
          (sender, message) -> {
            if (message[0].equals(BlockServer.CONNECT)) {
              far.connect((byte[]) message[2]);
              return far.address();
            }
            return block.remote().encode();
          });
      assertThat(fetchOne(client)).isEqualTo(64);
      assertThat(readBack(far, block)).isEmpty();

      there.shutdown();

      Optional<RdmaException> failure = Optional.empty();
      while (failure.isEmpty() && !Thread.currentThread().isInterrupted()) {
        failure = readBack(far, block);
      }
      assertThat(failure).map(RdmaException::reason).contains(RdmaException.Reason.TIMEOUT);
    } finally {
      here.shutdown();
      there.shutdown();
    }
  }

  /** Fails once the other end has closed. */
  private static Optional<RdmaException> readBack(Connection far, OwnedMemory block) {
    far.read(0, block.remote(), block, 0);
    return far.await(PATIENCE).get(0).failure();
  }

  private static long fetchOne(RdmaBlockClient client) {
    CompletableFuture<Long> size = new CompletableFuture<>();
    client.fetchBlocks(
        "127.0.0.1",
        0,
        "1",
        new String[] {"shuffle_0_0_0"},
        new BlockFetchingListener() {
          @Override
          public void onBlockFetchSuccess(String id, ManagedBuffer data) {
            size.complete(data.size());
          }

          @Override
          public void onBlockFetchFailure(String id, Throwable failure) {
            size.completeExceptionally(failure);
          }
        },
        null);
    return size.join();
  }

  private static RpcEnv rpc() {
    SparkConf conf = new SparkConf();
    SecurityManager security =
        new SecurityManager(conf, Option.empty(), SecurityManager.$lessinit$greater$default$3());
    return RpcEnv.create("test", "127.0.0.1", "127.0.0.1", 0, conf, security, 1, false);
  }
}
