package io.mkey4j.spark;

import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.atomic.LongAdder;
import org.apache.spark.FetchFailed;
import org.apache.spark.executor.ShuffleReadMetrics;
import org.apache.spark.scheduler.SparkListener;
import org.apache.spark.scheduler.SparkListenerTaskEnd;

/** What Spark itself counted. */
final class TaskEnds extends SparkListener {
  final LongAdder remoteBytes = new LongAdder();
  final LongAdder bytesToDisk = new LongAdder();
  final LongAdder localBytes = new LongAdder();
  final LongAdder remoteBlocks = new LongAdder();
  final LongAdder records = new LongAdder();
  final List<String> fetchFailures = new CopyOnWriteArrayList<>();

  @Override
  public void onTaskEnd(SparkListenerTaskEnd end) {
    if (end.reason() instanceof FetchFailed failed) {
      fetchFailures.add(failed.message());
    }
    if (end.taskMetrics() != null) {
      ShuffleReadMetrics read = end.taskMetrics().shuffleReadMetrics();
      remoteBytes.add(read.remoteBytesRead());
      bytesToDisk.add(read.remoteBytesReadToDisk());
      localBytes.add(read.localBytesRead());
      remoteBlocks.add(read.remoteBlocksFetched());
      records.add(read.recordsRead());
    }
  }
}
