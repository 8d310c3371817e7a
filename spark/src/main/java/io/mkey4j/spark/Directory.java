package io.mkey4j.spark;

import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.spark.rpc.RpcAddress;
import org.apache.spark.rpc.RpcEnv;

/** The driver's list of the ports on which executors serve keys. */
final class Directory implements Rpc.Handler {
  static final String NAME = "mkey4j-directory";

  /** With an executor's id and port. */
  static final String ADD = "add";

  /** With an executor's id. The answer is its port, or 0 if it has no RDMA. */
  static final String FIND = "find";

  private final Map<Object, Object> ports = new ConcurrentHashMap<>();

  Directory(RpcEnv driver) {
    Rpc.serve(driver, NAME, this);
  }

  @Override
  public Object answer(RpcAddress sender, Object[] message) {
    if (message[0].equals(ADD)) {
      ports.put(message[1], message[2]);
    }
    return ports.getOrDefault(message[1], 0);
  }
}
