package io.mkey4j.spark;

import java.time.Duration;
import org.apache.spark.rpc.RpcAddress;
import org.apache.spark.rpc.RpcEndpointRef;
import org.apache.spark.rpc.RpcEnv;

/** Finds an executor's {@link BlockServer} through the {@link Directory}. */
record ServerFinder(RpcEnv rpc, RpcEndpointRef directory, Duration timeout) {
  /** Whatever listens on the executor's port, and the identity that it must have. */
  record Server(RpcEndpointRef endpoint, Object identity) {}

  Server find(String host, String executorId) throws Exception {
    Object[] entry = (Object[]) Rpc.ask(directory, timeout, Directory.FIND, executorId);
    if (entry.length == 0) {
      throw new IllegalStateException("it has left, or has no usable RDMA device");
    }
    return new Server(
        Rpc.find(rpc, new RpcAddress(host, (Integer) entry[0]), BlockServer.NAME, timeout),
        entry[1]);
  }
}
