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
    int port,
    int threads,
    Duration timeout,
    boolean ownBlocks,
    @Nullable String obstacle) {
  private static final String PREFIX = "spark.mkey4j.";
  private static final String SHUFFLE = "shuffle.";
  private static final List<String> OWN = List.of("port", "threads", "readOwnBlocks");
  private static final List<String> NETWORK_ENCRYPTION =
      List.of(
          "spark.network.crypto.enabled",
          "spark.authenticate.enableSaslEncryption",
          "spark.ssl.rpc.enabled");

  /** A bad name or value throws, and so fails the task. */
  static ShuffleOptions of(SparkConf conf) {
    // A map output is renamed into place once it is complete, and every block of it is fetched.
    Settings settings =
        Settings.load().withStrict("files.immutable", "yes").withStrict("files.read_whole", "yes");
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
    return new ShuffleOptions(
        settings,
        number(conf, "port", 0, 0, 0xffff),
        number(conf, "threads", 8, 1, 1024),
        Duration.ofSeconds(conf.getTimeAsSeconds("spark.network.timeout", "120s")),
        conf.getBoolean(PREFIX + SHUFFLE + "readOwnBlocks", false),
        obstacle);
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
