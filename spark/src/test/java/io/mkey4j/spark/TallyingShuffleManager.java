package io.mkey4j.spark;

import io.mkey4j.ksm.DomainStats;
import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.ksm.Settings;
import io.mkey4j.sim.SimulatedDevice;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.time.Duration;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.locks.LockSupport;
import org.apache.spark.SparkConf;
import org.apache.spark.TaskContext;
import org.apache.spark.shuffle.ShuffleHandle;
import org.apache.spark.shuffle.ShuffleReadMetricsReporter;
import org.apache.spark.shuffle.ShuffleReader;
import org.apache.spark.util.TaskCompletionListener;

/** The shuffle on a simulator. Each process adds lines of a name and a count to one file. */
public final class TallyingShuffleManager extends RdmaShuffleManager {
  static final String FILE = "spark.testbed.tally";

  private final SimulatedDevice device = SimulatedDevice.builder().build();
  private final Set<Long> tasks = ConcurrentHashMap.newKeySet();
  private final Path file;
  private long bytes;
  private long fallbacks;

  public TallyingShuffleManager(SparkConf conf) {
    super(conf);
    file = Path.of(conf.get(FILE));
  }

  @Override
  protected KeyDomain openDomain(Settings settings) {
    return KeyDomain.on(device.protectionDomain(), settings);
  }

  @Override
  public <K, C> ShuffleReader<K, C> getReader(
      ShuffleHandle handle,
      int startMap,
      int endMap,
      int startPartition,
      int endPartition,
      TaskContext context,
      ShuffleReadMetricsReporter metrics) {
    // A task may have several readers.
    if (tasks.add(context.taskAttemptId())) {
      context.addTaskCompletionListener((TaskCompletionListener) this::tallyTask);
    }
    return super.getReader(
        handle, startMap, endMap, startPartition, endPartition, context, metrics);
  }

  @Override
  public void stop() {
    // Stopping would close whatever has leaked.
    tallyLeaks();
    super.stop();
    tally("leaks", device.liveRegions() + device.liveKeys() + device.violations().size());
  }

  void tallyLeaks() {
    // A batch's release may still be on its way.
    long end = System.nanoTime() + Duration.ofSeconds(3).toNanos();
    while (open() > 0 && end - System.nanoTime() > 0) {
      LockSupport.parkNanos(Duration.ofMillis(10).toNanos());
    }
    tally("leaks", open() + device.violations().size());
    tally("checkedForLeaks", domainStats().isPresent() ? 1 : 0);
  }

  private long open() {
    return domainStats().map(TallyingShuffleManager::buffersAndBatches).orElse(0L);
  }

  private static long buffersAndBatches(DomainStats stats) {
    return stats.scopes() + stats.pools().stream().mapToLong(pool -> pool.liveBuffers()).sum();
  }

  private synchronized void tallyTask(TaskContext task) {
    task.taskMetrics().mergeShuffleReadMetrics();
    tally("sparksBytes", task.taskMetrics().shuffleReadMetrics().totalBytesRead());
    long moved = device.bytesMoved();
    long fallen = Jobs.fallbacks();
    tally("keyBytes", moved - bytes);
    tally("fallbacks", fallen - fallbacks);
    bytes = moved;
    fallbacks = fallen;
  }

  private void tally(String name, long count) {
    try {
      Files.writeString(file, name + " " + count + "\n", StandardOpenOption.APPEND);
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }
}
