package io.mkey4j.spark;

import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.spark.rpc.RpcAddress;
import org.apache.spark.scheduler.SparkListener;
import org.apache.spark.scheduler.SparkListenerExecutorRemoved;

/** The driver's list of the live executors that serve keys. */
final class Directory extends SparkListener implements Rpc.Handler {
  static final String NAME = "mkey4j-directory";

  /** With an executor's id, and its server's port and identity. */
  static final String ADD = "add";

  /** With an executor's id. The answer is the port and the identity, or an empty array. */
  static final String FIND = "find";

  private final Map<Object, Object[]> servers = new ConcurrentHashMap<>();

  @Override
  public Object answer(RpcAddress sender, Object[] message) {
    if (message[0].equals(ADD)) {
      servers.put(message[1], new Object[] {message[2], message[3]});
    }
    return servers.getOrDefault(message[1], new Object[0]);
  }

  @Override
  public void onExecutorRemoved(SparkListenerExecutorRemoved removed) {
    servers.remove(removed.executorId());
  }
}
