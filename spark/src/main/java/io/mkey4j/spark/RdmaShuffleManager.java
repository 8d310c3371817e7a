package io.mkey4j.spark;

import io.mkey4j.ksm.DomainStats;
import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.ksm.Settings;
import java.util.Objects;
import java.util.Optional;
import org.apache.spark.ShuffleDependency;
import org.apache.spark.SparkConf;
import org.apache.spark.SparkEnv;
import org.apache.spark.TaskContext;
import org.apache.spark.shuffle.ShuffleHandle;
import org.apache.spark.shuffle.ShuffleReadMetricsReporter;
import org.apache.spark.shuffle.ShuffleReader;
import org.apache.spark.shuffle.ShuffleWriteMetricsReporter;
import org.apache.spark.shuffle.ShuffleWriter;
import org.apache.spark.shuffle.sort.SortShuffleManager;
import org.jspecify.annotations.Nullable;

/**
 * Spark's sort shuffle, with remote blocks read by RDMA. Name it in {@code spark.shuffle.manager}.
 *
 * <p>Spark writes the files, and plans, decodes and counts the fetches. Only the transfer is ours,
 * and whatever RDMA cannot be used for goes through Spark's own.
 */
public class RdmaShuffleManager extends SortShuffleManager {
  private final SparkConf conf;
  private final Fallbacks fallbacks = new Fallbacks();
  private @Nullable Directory directory;
  // Volatile, so that metrics do not wait for a device to open.
  private volatile @Nullable RdmaExecutor executor;
  private volatile @Nullable String whyUnusable;
  private boolean tried;

  /** Called by Spark, in the driver and in each executor. It opens no device yet. */
  public RdmaShuffleManager(SparkConf conf) {
    super(conf);
    this.conf = conf;
  }

  /** The bytes that this process has read by RDMA. */
  public long rdmaBytesRead() {
    RdmaExecutor started = executor;
    return started == null ? 0 : started.bytesRead();
  }

  /** What this process has pinned and registered; empty if it has opened no device. */
  public Optional<DomainStats> domainStats() {
    return Optional.ofNullable(executor).map(RdmaExecutor::stats);
  }

  @Override
  public <K, V, C> ShuffleHandle registerShuffle(
      int shuffleId, ShuffleDependency<K, V, C> dependency) {
    synchronized (this) {
      if (directory == null) {
        directory = new Directory();
        dependency.rdd().context().addSparkListener(directory);
        Rpc.serve(SparkEnv.get().rpcEnv(), Directory.NAME, directory);
      }
    }
    return super.registerShuffle(shuffleId, dependency);
  }

  @Override
  public <K, V> ShuffleWriter<K, V> getWriter(
      ShuffleHandle handle, long mapId, TaskContext context, ShuffleWriteMetricsReporter metrics) {
    // Reducers look for this executor's server as soon as its first output exists.
    start();
    return super.getWriter(handle, mapId, context, metrics);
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
    ShuffleReader<K, C> reader =
        super.getReader(handle, startMap, endMap, startPartition, endPartition, context, metrics);
    RdmaExecutor started = start();
    if (started != null) {
      started.redirect(reader);
    } else {
      fallbacks.note(
          Fallbacks.Kind.UNUSABLE,
          Objects.requireNonNullElse(whyUnusable, "the task or the executor is stopping"));
    }
    return reader;
  }

  @Override
  public boolean unregisterShuffle(int shuffleId) {
    // The files go first, so that none can be mapped again afterwards.
    boolean removed = super.unregisterShuffle(shuffleId);
    RdmaExecutor started = executor;
    if (started != null) {
      started.forget(shuffleId);
    }
    return removed;
  }

  @Override
  public void stop() {
    RdmaExecutor started;
    synchronized (this) {
      tried = true;
      started = executor;
    }
    try {
      if (started != null) {
        started.close();
      }
    } finally {
      super.stop();
    }
  }

  /**
   * Opens this executor's domain, once. A subclass may give one on a borrowed PD, or on a simulator
   * that it has set up.
   */
  protected KeyDomain openDomain(Settings settings) {
    return KeyDomain.open(settings);
  }

  private synchronized @Nullable RdmaExecutor start() {
    if (!tried) {
      ShuffleOptions options = ShuffleOptions.of(conf);
      try {
        if (options.obstacle() != null) {
          whyUnusable = options.obstacle();
        } else {
          executor =
              new RdmaExecutor(SparkEnv.get(), openDomain(options.settings()), options, fallbacks);
        }
      } catch (Exception | LinkageError e) {
        if (Thread.currentThread().isInterrupted() || e instanceof InterruptedException) {
          // The task was killed, which says nothing of the device. The next one tries again.
          Thread.currentThread().interrupt();
          return null;
        }
        whyUnusable = e.toString();
      }
      tried = true;
      if (whyUnusable != null) {
        fallbacks.note(Fallbacks.Kind.UNUSABLE, whyUnusable);
      }
      SparkEnv.get().metricsSystem().registerSource(new ShuffleMetrics(this, fallbacks));
    }
    return executor;
  }
}
