package io.mkey4j.spark;

import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.atomic.LongAdder;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.apache.spark.FetchFailed;
import org.apache.spark.executor.ShuffleReadMetrics;
import org.apache.spark.scheduler.SparkListener;
import org.apache.spark.scheduler.SparkListenerStageCompleted;
import org.apache.spark.scheduler.SparkListenerTaskEnd;
import org.apache.spark.util.JsonProtocol;

/** What Spark itself counted. */
final class TaskEnds extends SparkListener {
  final LongAdder remoteBytes = new LongAdder();
  final LongAdder bytesToDisk = new LongAdder();
  final LongAdder localBytes = new LongAdder();
  final LongAdder remoteBlocks = new LongAdder();
  final LongAdder records = new LongAdder();
  final List<String> fetchFailures = new CopyOnWriteArrayList<>();

  /** For each stage that has any, our accumulators' values by way. */
  final List<Map<String, Long>> stages = new CopyOnWriteArrayList<>();

  @Override
  public void onStageCompleted(SparkListenerStageCompleted completed) {
    // As the event log has it.
    Matcher each =
        Pattern.compile("\"mkey4j: bytes of shuffle \\d+ by ([\\w ]+)\",\"Value\":\"(\\d+)")
            .matcher(JsonProtocol.sparkEventToJsonString(completed));
    Map<String, Long> ways = new TreeMap<>();
    while (each.find()) {
      ways.merge(each.group(1), Long.parseLong(each.group(2)), Long::sum);
    }
    if (!ways.isEmpty()) {
      stages.add(ways);
    }
  }

  long bytesBy(String way) {
    return stages.stream().mapToLong(stage -> stage.getOrDefault(way, 0L)).sum();
  }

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
