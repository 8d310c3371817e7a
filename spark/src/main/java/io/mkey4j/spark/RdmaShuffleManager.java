package io.mkey4j.spark;

import io.mkey4j.ksm.DomainStats;
import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.ksm.Settings;
import java.util.Optional;
import java.util.concurrent.atomic.LongAdder;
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
import org.apache.spark.storage.BlockManager;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Spark's sort shuffle, with remote blocks read by RDMA. Name it in {@code spark.shuffle.manager}.
 *
 * <p>Spark writes the files, and plans, decodes and counts the fetches. Only the transfer is ours,
 * and whatever RDMA cannot be used for goes through Spark's own.
 */
public class RdmaShuffleManager extends SortShuffleManager {
  private static final Logger LOG = LoggerFactory.getLogger(RdmaShuffleManager.class);

  private final SparkConf conf;
  private final LongAdder bytesRead = new LongAdder();
  private final Fallbacks fallbacks = new Fallbacks();
  private @Nullable Directory directory;
  // Volatile, so that metrics do not wait for a device to open.
  private volatile @Nullable RdmaExecutor executor;
  private volatile String whyUnusable = "the task or the executor is stopping";
  private @Nullable ShuffleOptions options;
  private @Nullable Backoff backoff;
  private boolean stopped;

  /** Called by Spark, in the driver and in each executor. It opens no device yet. */
  public RdmaShuffleManager(SparkConf conf) {
    super(conf);
    this.conf = conf;
  }

  /** The bytes that this process has read by RDMA. */
  public long rdmaBytesRead() {
    return bytesRead.sum();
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
        Rpc.serve(SparkEnv.get().rpcEnv(), Directory.NAME, Runnable::run, directory);
      }
    }
    return new CountingHandle<>(super.registerShuffle(shuffleId, dependency), dependency);
  }

  @Override
  public <K, V> ShuffleWriter<K, V> getWriter(
      ShuffleHandle handle, long mapId, TaskContext context, ShuffleWriteMetricsReporter metrics) {
    // Reducers look for this executor's server as soon as its first output exists.
    start();
    return super.getWriter(CountingHandle.unwrap(handle), mapId, context, metrics);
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
        super.getReader(
            CountingHandle.unwrap(handle),
            startMap,
            endMap,
            startPartition,
            endPartition,
            context,
            metrics);
    RdmaExecutor started = start();
    if (started == null) {
      fallbacks.note(Fallbacks.Kind.UNUSABLE, whyUnusable);
    }
    BlockManager blocks = SparkEnv.get().blockManager();
    try {
      ReaderRedirect.apply(
          reader,
          blocks,
          new RdmaBlockClient(
              blocks.blockStoreClient(),
              started == null ? null : started.fetcher(),
              fallbacks,
              CountingHandle.bytesOf(handle)),
          started != null && options().ownBlocks());
    } catch (ReflectiveOperationException | IllegalArgumentException e) {
      fallbacks.note(Fallbacks.Kind.UNUSABLE, "this release of Spark has another reader: " + e);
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
      stopped = true;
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
   * Opens this executor's domain: at its first shuffle task, and again after that has failed or the
   * card was lost. A subclass may give one on a borrowed PD, or on a simulator that it has set up.
   */
  protected KeyDomain openDomain(Settings settings) {
    return KeyDomain.open(settings);
  }

  private synchronized ShuffleOptions options() {
    if (options == null) {
      options = ShuffleOptions.of(conf);
      options.memory().advice(options.settings()).ifPresent(advice -> LOG.warn("{}", advice));
      SparkEnv.get().metricsSystem().registerSource(new ShuffleMetrics(this, fallbacks));
    }
    return options;
  }

  private synchronized @Nullable RdmaExecutor start() {
    ShuffleOptions chosen = options();
    backoff = backoff != null ? backoff : new Backoff(chosen.timeout());
    RdmaExecutor old = executor;
    if (old != null && old.isLost()) {
      LOG.warn("the RDMA card was lost, and is opened again");
      executor = null;
      old.close();
    }
    if (executor == null && !stopped && !backoff.isPaused()) {
      open(chosen, backoff);
    }
    return executor;
  }

  private void open(ShuffleOptions chosen, Backoff pauses) {
    String obstacle = chosen.obstacle();
    if (obstacle == null) {
      try {
        executor =
            new RdmaExecutor(SparkEnv.get(), openDomain(chosen.settings()), chosen, bytesRead);
        pauses.succeeded();
        return;
      } catch (Exception | LinkageError e) {
        if (Thread.currentThread().isInterrupted() || e instanceof InterruptedException) {
          // The task was killed, which says nothing of the device. The next one tries again.
          Thread.currentThread().interrupt();
          return;
        }
        obstacle = e.toString();
      }
    }
    whyUnusable = obstacle;
    pauses.failed();
    fallbacks.note(Fallbacks.Kind.UNUSABLE, obstacle);
  }
}
