package io.mkey4j.spark;

import io.mkey4j.ksm.DomainStats;
import java.io.Serializable;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.apache.spark.HashPartitioner;
import org.apache.spark.SparkConf;
import org.apache.spark.TaskContext;
import org.apache.spark.api.java.JavaPairRDD;
import org.apache.spark.api.java.JavaSparkContext;
import scala.Tuple2;

/** An application for two executor processes. It prints lines of a name and a value. */
public final class ClusterJob {
  private static final int MAPS = 8;
  private static final int RECORDS = 30_000;

  private ClusterJob() {}

  /** With the argument {@code kill}, it runs again and loses an executor during the fetch. */
  public static void main(String[] arguments) throws Exception {
    try (JavaSparkContext spark = new JavaSparkContext(new SparkConf().setAppName("cluster"))) {
      TaskEnds counted = new TaskEnds();
      spark.sc().addSparkListener(counted);
      while (!spark.isLocal()
          && !spark.sc().isStopped()
          && spark.sc().statusTracker().getExecutorInfos().length < 3) {
        Thread.sleep(200);
      }

      System.out.println("result " + digest(shuffled(spark)));
      spark.sc().listenerBus().waitUntilEmpty(Long.MAX_VALUE / 2);
      System.out.println("remoteBytes " + counted.remoteBytes);
      Map<Long, Long> rdmaBytes =
          ofEachExecutor(
              spark,
              () ->
                  Jobs.shuffleManager() instanceof RdmaShuffleManager rdma
                      ? rdma.rdmaBytesRead()
                      : 0);
      System.out.println("rdmaBytes " + Jobs.sum(rdmaBytes.values()));
      if (arguments.length > 0) {
        System.out.println(
            "resultAfterKill "
                + digest(killingTheOther(shuffled(spark), new ArrayList<>(rdmaBytes.keySet()))));
        spark.sc().listenerBus().waitUntilEmpty(Long.MAX_VALUE / 2);
        System.out.println("fetchFailures " + counted.fetchFailures.size());
        counted.fetchFailures.forEach(
            message -> System.out.println("cause " + message.lines().findFirst().orElse("")));
        for (int shuffle = 0; shuffle < 2; shuffle++) {
          spark.env().blockManager().master().removeShuffle(shuffle, true);
        }
        System.out.println(
            "pinnedBytes "
                + Jobs.sum(
                    ofEachExecutor(
                            spark,
                            () ->
                                ((RdmaShuffleManager) Jobs.shuffleManager())
                                    .domainStats()
                                    .map(DomainStats::pinnedBytes)
                                    .orElse(0L))
                        .values()));
      }
    }
  }

  private static JavaPairRDD<Integer, Long> shuffled(JavaSparkContext spark) {
    return Jobs.pairs(spark, MAPS, RECORDS).partitionBy(new HashPartitioner(3));
  }

  private static long digest(JavaPairRDD<Integer, Long> pairs) {
    return pairs.map(pair -> (pair._1() + 1L) * pair._2()).fold(0L, Long::sum);
  }

  /** The first reducer has its first record, and has blocks still to fetch. */
  private static JavaPairRDD<Integer, Long> killingTheOther(
      JavaPairRDD<Integer, Long> pairs, List<Long> executors) {
    return pairs.mapPartitionsToPair(
        records -> {
          if (records.hasNext()
              && TaskContext.get().partitionId() == 0
              && TaskContext.get().stageAttemptNumber() == 0
              && TaskContext.get().attemptNumber() == 0) {
            executors.stream()
                .filter(pid -> pid != ProcessHandle.current().pid())
                .flatMap(pid -> ProcessHandle.of(pid).stream())
                .forEach(ProcessHandle::destroyForcibly);
          }
          return records;
        });
  }

  private interface Reading extends Serializable {
    long get();
  }

  /** By process id. */
  private static Map<Long, Long> ofEachExecutor(JavaSparkContext spark, Reading reading) {
    return spark
        .parallelize(List.of(1, 2, 3, 4), 4)
        .mapToPair(unused -> new Tuple2<>(ProcessHandle.current().pid(), reading.get()))
        .collectAsMap();
  }
}
