package io.mkey4j.spark;

import java.time.Duration;
import java.util.UUID;
import java.util.concurrent.Executor;
import java.util.concurrent.TimeUnit;
import java.util.function.Consumer;
import org.apache.spark.rpc.RpcAddress;
import org.apache.spark.rpc.RpcCallContext;
import org.apache.spark.rpc.RpcEndpoint;
import org.apache.spark.rpc.RpcEndpointAddress;
import org.apache.spark.rpc.RpcEndpointRef;
import org.apache.spark.rpc.RpcEnv;
import org.apache.spark.rpc.RpcTimeout;
import scala.PartialFunction;
import scala.concurrent.duration.FiniteDuration;
import scala.runtime.AbstractPartialFunction;
import scala.runtime.BoxedUnit;

/**
 * Messages over Spark's RPC. They are arrays of the JDK's own types, because Spark decodes them
 * with a class loader that may not see this jar.
 */
final class Rpc {
  /** Answers a message, whose first element names it. */
  interface Handler {
    Object answer(RpcAddress sender, Object[] message);
  }

  private Rpc() {}

  /** The handler runs on {@code threads}, since one that waits would hold up Spark's few. */
  static void serve(RpcEnv env, String name, Executor threads, Handler handler) {
    env.setupEndpoint(
        name,
        new RpcEndpoint() {
          @Override
          public RpcEnv rpcEnv() {
            return env;
          }

          @Override
          public PartialFunction<Object, BoxedUnit> receiveAndReply(RpcCallContext context) {
            return new AbstractPartialFunction<>() {
              @Override
              public boolean isDefinedAt(Object message) {
                return message instanceof Object[];
              }

              @Override
              public BoxedUnit apply(Object message) {
                replying(
                    context,
                    () ->
                        threads.execute(
                            () ->
                                replying(
                                    context,
                                    () ->
                                        context.reply(
                                            handler.answer(
                                                context.senderAddress(), (Object[]) message)))));
                return BoxedUnit.UNIT;
              }
            };
          }
        });
  }

  /** Tells {@code listener} of each process whose RPC connection with {@code env} has ended. */
  static void onDisconnect(RpcEnv env, Consumer<RpcAddress> listener) {
    env.setupEndpoint(
        "mkey4j-disconnects-" + UUID.randomUUID(),
        new RpcEndpoint() {
          @Override
          public RpcEnv rpcEnv() {
            return env;
          }

          @Override
          public void onDisconnected(RpcAddress address) {
            listener.accept(address);
          }
        });
  }

  /** Waits for the answer. Spark throws checked exceptions here without declaring them. */
  static Object ask(RpcEndpointRef endpoint, Duration timeout, Object... message) throws Exception {
    return endpoint.askSync(message, limit(timeout), scala.reflect.ClassTag$.MODULE$.Object());
  }

  static RpcEndpointRef find(RpcEnv env, RpcAddress address, String name, Duration timeout)
      throws Exception {
    return limit(timeout)
        .awaitResult(
            env.asyncSetupEndpointRefByURI(new RpcEndpointAddress(address, name).toString()));
  }

  /** Does not wait, and ignores a failure. */
  static void tell(RpcEndpointRef endpoint, Object... message) {
    endpoint.ask(message, scala.reflect.ClassTag$.MODULE$.Object());
  }

  private static void replying(RpcCallContext context, Runnable step) {
    try {
      step.run();
    } catch (Throwable e) {
      // Spark would end the executor for an Error, as when no thread can start.
      context.sendFailure(new IllegalStateException(e.toString()));
    }
  }

  private static RpcTimeout limit(Duration timeout) {
    return new RpcTimeout(
        new FiniteDuration(timeout.toMillis(), TimeUnit.MILLISECONDS), ShuffleOptions.TIMEOUT);
  }
}
