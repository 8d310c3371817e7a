package io.mkey4j.spark;

import java.io.File;
import java.io.Serializable;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.apache.spark.HashPartitioner;
import org.apache.spark.SecurityManager;
import org.apache.spark.SparkConf;
import org.apache.spark.TaskContext;
import org.apache.spark.api.java.JavaPairRDD;
import org.apache.spark.api.java.JavaSparkContext;
import org.apache.spark.deploy.ExternalShuffleService;
import org.apache.spark.network.util.JavaUtils;
import scala.Option;
import scala.Tuple2;

/** An application for two executor processes. It prints lines of a name and a value. */
public final class ClusterJob {
  private static final int MAPS = 8;
  private static final int RECORDS = 30_000;

  private ClusterJob() {}

  /**
   * With the argument {@code kill}, it runs again and loses an executor during the fetch. With
   * {@code release}, it reads again once dynamic allocation has released one.
   */
  public static void main(String[] arguments) throws Exception {
    SparkConf conf = new SparkConf().setAppName("cluster");
    ExternalShuffleService service =
        new ExternalShuffleService(
            conf,
            new SecurityManager(
                conf, Option.empty(), SecurityManager.$lessinit$greater$default$3()));
    service.startIfEnabled();
    try (JavaSparkContext spark = new JavaSparkContext(conf)) {
      TaskEnds counted = new TaskEnds();
      spark.sc().addSparkListener(counted);
      awaitBothExecutors(spark);
      JavaPairRDD<Integer, Long> first = shuffled(spark);
      System.out.println("result " + digest(first));
      spark.sc().listenerBus().waitUntilEmpty(Long.MAX_VALUE / 2);
      System.out.println("remoteBytes " + counted.remoteBytes);
      Map<Long, Long> rdmaBytes = ofEachExecutor(spark, () -> Jobs.metric("rdmaBytesRead"));
      System.out.println("rdmaBytes " + Jobs.sum(rdmaBytes.values()));
      if (List.of(arguments).contains("release")) {
        while (spark.sc().statusTracker().getExecutorInfos().length > 2) {
          Thread.sleep(200);
        }
        System.out.println("resultAfterRelease " + digest(first));
        spark.sc().listenerBus().waitUntilEmpty(Long.MAX_VALUE / 2);
        System.out.println("fetchFailures " + counted.fetchFailures.size());
        System.out.println(
            "peerFallbacks "
                + Jobs.sum(ofEachExecutor(spark, () -> Jobs.metric("fallbacks.peer")).values()));
      }
      if (List.of(arguments).contains("kill")) {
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
                + Jobs.sum(ofEachExecutor(spark, () -> Jobs.metric("pinnedBytes")).values()));
      }
    } finally {
      service.stop();
    }
  }

  // Each task waits for the other, so that neither executor is idle before both are there.
  private static void awaitBothExecutors(JavaSparkContext spark) throws Exception {
    String folder = Files.createTempDirectory("executors").toString();
    spark
        .parallelize(List.of(0, 1), 2)
        .foreach(
            task -> {
              Files.writeString(Path.of(folder, "" + task), "");
              while (Files.notExists(Path.of(folder, "" + (1 - task)))) {
                Thread.sleep(100);
              }
            });
    JavaUtils.deleteRecursively(new File(folder));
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
