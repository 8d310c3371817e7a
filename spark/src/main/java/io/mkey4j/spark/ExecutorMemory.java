package io.mkey4j.spark;

import io.mkey4j.ksm.Settings;
import java.util.Optional;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.apache.spark.SparkConf;
import org.apache.spark.network.util.JavaUtils;

/**
 * What an executor may pin, and what its tasks could use, in bytes.
 *
 * @param overhead its container's memory beside the heap
 * @param inFlight the most that its tasks fetch at once, and a third more for rounding
 */
record ExecutorMemory(long overhead, int tasks, long inFlight) {
  static final String POOL = "pool.max_bytes";
  static final String FILES = "files.max_bytes";

  private static final long MIB = 1 << 20;
  private static final long LEAST_FOR_THE_JVM = 192 * MIB;
  private static final Pattern LOCAL_CORES =
      Pattern.compile("local(?:-cluster\\[\\s*\\d+\\s*,|\\[)\\s*(\\d{1,6}).*");

  static ExecutorMemory of(SparkConf conf) {
    int tasks = Math.max(1, cores(conf) / Math.max(1, conf.getInt("spark.task.cpus", 1)));
    return new ExecutorMemory(
        overheadMebibytes(conf) * MIB,
        tasks,
        tasks * conf.getSizeAsMb("spark.reducer.maxSizeInFlight", "48m") * 4 / 3 * MIB);
  }

  static long bytesOf(Settings settings, String limit) {
    String text = settings.get(limit);
    return text.equals("inf")
        ? Long.MAX_VALUE
        : JavaUtils.byteStringAsBytes(text.replaceAll("[ i]", ""));
  }

  /** Gives the two limits values, where the user has not. */
  Settings limit(Settings settings) {
    long quarter = overhead / MIB / 4 * MIB;
    Settings limited = settings.isSet(FILES) ? settings : settings.withStrict(FILES, "" + quarter);
    long left = forPinning() - Math.min(overhead, bytesOf(limited, FILES));
    return limited.isSet(POOL)
        ? limited
        : limited.withStrict(POOL, "" + Math.max(quarter, Math.min(inFlight, left / MIB * MIB)));
  }

  /** What does not fit, and the cure. */
  Optional<String> advice(Settings limited) {
    long pool = bytesOf(limited, POOL);
    long files = bytesOf(limited, FILES);
    String limits =
        "%s is %s and %s is %s".formatted(POOL, limited.get(POOL), FILES, limited.get(FILES));
    if ((double) pool + files > Math.max(forPinning(), overhead / 2)) {
      return Optional.of(
          "%s, which leaves the JVM too little of spark.executor.memoryOverhead, %sm: raise that, or lower them"
              .formatted(limits, overhead / MIB));
    } else if (pool < inFlight) {
      return Optional.of(
          "%s, but %s tasks can fetch %s MiB at once, so some blocks will be copied. Raise spark.executor.memoryOverhead from %sm to %sm and leave the limits unset, or lower spark.reducer.maxSizeInFlight"
              .formatted(
                  limits,
                  tasks,
                  inFlight / MIB,
                  overhead / MIB,
                  Math.max(overhead, Math.max(2 * inFlight, (inFlight + LEAST_FOR_THE_JVM) * 4 / 3))
                          / MIB
                      + 1));
    }
    return Optional.empty();
  }

  // The rest is the JVM's and Netty's.
  private long forPinning() {
    return overhead - Math.max(LEAST_FOR_THE_JVM, overhead / 4);
  }

  private static int cores(SparkConf conf) {
    String master = conf.get("spark.master", "");
    Matcher local = LOCAL_CORES.matcher(master);
    if (local.matches()) {
      return Integer.parseInt(local.group(1));
    }
    // A standalone executor takes all of its worker's by default.
    return conf.getInt(
        "spark.executor.cores",
        master.startsWith("spark://") || master.startsWith("local[*")
            ? Runtime.getRuntime().availableProcessors()
            : 1);
  }

  /** As Spark works it out for the executor's container. */
  private static long overheadMebibytes(SparkConf conf) {
    long byFactor =
        (long)
            (conf.getSizeAsMb("spark.executor.memory", "1g")
                * conf.getDouble("spark.executor.memoryOverheadFactor", 0.1));
    long byDefault =
        Math.max(byFactor, conf.getSizeAsMb("spark.executor.minMemoryOverhead", "384m"));
    return Math.max(4, conf.getSizeAsMb("spark.executor.memoryOverhead", byDefault + "m"));
  }
}
