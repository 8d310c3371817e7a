package io.mkey4j.spark;

import io.mkey4j.ksm.Settings;
import java.time.Duration;
import java.util.List;
import org.apache.spark.SparkConf;
import org.jspecify.annotations.Nullable;
import scala.Tuple2;

/**
 * What the shuffle takes from Spark's configuration.
 *
 * @param port of this executor's server; 0 for any
 * @param obstacle why RDMA must not be used; null if it may
 */
record ShuffleOptions(
    Settings settings,
    ExecutorMemory memory,
    int port,
    int threads,
    Duration timeout,
    boolean ownBlocks,
    @Nullable String obstacle) {
  private static final String PREFIX = "spark.mkey4j.";
  private static final String SHUFFLE = "shuffle.";
  static final String TIMEOUT = PREFIX + SHUFFLE + "timeout";
  private static final Duration MAX_TIMEOUT = Duration.ofDays(1);
  private static final List<String> OWN = List.of("port", "threads", "timeout", "readOwnBlocks");
  private static final List<String> NETWORK_ENCRYPTION =
      List.of(
          "spark.network.crypto.enabled",
          "spark.authenticate.enableSaslEncryption",
          "spark.ssl.rpc.enabled");

  /** A bad name or value throws, and so fails the task. */
  static ShuffleOptions of(SparkConf conf) {
    // A map output is renamed into place once it is complete.
    Settings settings = Settings.load().withStrict("files.immutable", "yes");
    for (Tuple2<String, String> each : conf.getAllWithPrefix(PREFIX)) {
      if (!each._1().startsWith(SHUFFLE)) {
        settings = settings.withStrict(each._1(), each._2());
      } else if (!OWN.contains(each._1().substring(SHUFFLE.length()))) {
        throw new IllegalArgumentException(
            PREFIX + each._1() + " is unknown: " + PREFIX + SHUFFLE + " has " + OWN);
      }
    }
    String obstacle =
        conf.getBoolean("spark.io.encryption.enabled", false)
            ? null
            : NETWORK_ENCRYPTION.stream()
                .filter(name -> conf.getBoolean(name, false))
                .findFirst()
                .map(
                    name ->
                        name
                            + " is on, and RDMA would send blocks in the clear: turn on"
                            + " spark.io.encryption.enabled too")
                .orElse(null);
    ExecutorMemory memory = ExecutorMemory.of(conf);
    return new ShuffleOptions(
        memory.limit(settings),
        memory,
        number(conf, "port", 0, 0, 0xffff),
        number(conf, "threads", 8, 1, 1024),
        timeout(conf),
        conf.getBoolean(PREFIX + SHUFFLE + "readOwnBlocks", false),
        obstacle);
  }

  /** A reader renews once {@link #timeout} has passed, at the end of a wait that is no longer. */
  Duration batchDeadline() {
    return timeout.multipliedBy(3);
  }

  Duration sessionDeadline() {
    return timeout.multipliedBy(RemoteExecutor.IDLE_TIMEOUTS + 3);
  }

  long maxFileBytes() {
    return ExecutorMemory.bytesOf(settings, ExecutorMemory.FILES);
  }

  // Without a unit it is seconds, as Spark's network timeouts are.
  private static Duration timeout(SparkConf conf) {
    String text = conf.get(TIMEOUT, "20s").strip();
    Duration timeout =
        text.matches("\\d+")
            ? Duration.ofSeconds(conf.getTimeAsSeconds(TIMEOUT))
            : Duration.ofMillis(conf.getTimeAsMs(TIMEOUT, text));
    if (timeout.toMillis() < 1 || timeout.compareTo(MAX_TIMEOUT) > 0) {
      throw new IllegalArgumentException(TIMEOUT + " must be from 1ms to 1d, not " + text);
    }
    return timeout;
  }

  private static int number(SparkConf conf, String name, int byDefault, int least, int most) {
    int value = conf.getInt(PREFIX + SHUFFLE + name, byDefault);
    if (value < least || value > most) {
      throw new IllegalArgumentException(
          "%s must be from %s to %s, not %s"
              .formatted(PREFIX + SHUFFLE + name, least, most, value));
    }
    return value;
  }
}
