package io.mkey4j.spark;

import static org.assertj.core.api.Assertions.assertThat;

import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.TreeMap;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.apache.spark.SparkEnv;
import org.apache.spark.api.java.JavaPairRDD;
import org.apache.spark.api.java.JavaSparkContext;
import org.apache.spark.metrics.MetricsSystem;
import org.apache.spark.metrics.source.Source;
import org.apache.spark.shuffle.ShuffleManager;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;
import scala.Tuple2;

/** Jobs whose results can be compared between two shuffles. */
final class Jobs {
  private Jobs() {}

  /** Keys repeat, and many are absent, so that some blocks are empty. */
  static JavaPairRDD<Integer, Long> pairs(JavaSparkContext spark, int maps, int records) {
    return spark
        .parallelize(IntStream.range(0, maps).boxed().toList(), maps)
        .flatMapToPair(
            map -> {
              Random random = new Random(map);
              return Stream.generate(
                      () -> new Tuple2<>(random.nextInt(3000) * 2, random.nextLong()))
                  .limit(map == 1 ? 0 : records)
                  .iterator();
            });
  }

  static List<Object> sort(JavaSparkContext spark) {
    return List.copyOf(
        pairs(spark, 4, 20_000).mapToPair(Tuple2::swap).sortByKey(true, 5).collect());
  }

  static Map<Integer, Long> groupBy(JavaSparkContext spark, int maps, int partitions) {
    return new TreeMap<>(
        pairs(spark, maps, 20_000).groupByKey(partitions).mapValues(Jobs::sum).collectAsMap());
  }

  static Map<Integer, Long> reduce(JavaSparkContext spark) {
    return new TreeMap<>(pairs(spark, 4, 20_000).reduceByKey(Long::sum, 6).collectAsMap());
  }

  /** Adaptive execution joins its small partitions, and splits the one of key 0. */
  static List<String> join(JavaSparkContext spark) {
    SparkSession sql = SparkSession.builder().sparkContext(spark.sc()).getOrCreate();
    Dataset<Row> joined =
        sql.sql(
            """
            select k % 7 as g, count(*), sum(a.id * b.id) from
              (select id, if(id % 2 = 0, 0, id % 5000) as k from range(0, 200000, 1, 6)) a join range(0, 5000, 1, 3) b on a.k = b.id
            group by g order by g
            """);
    List<String> rows = joined.collectAsList().stream().map(Row::toString).toList();
    assertThat(joined.queryExecution().executedPlan().toString()).contains("coalesced", "skewed");
    return rows;
  }

  static long sum(Iterable<Long> values) {
    long sum = 0;
    for (long value : values) {
      sum += value;
    }
    return sum;
  }

  @SuppressWarnings("deprecation") // Spark 3.5 has no other way to it.
  static ShuffleManager shuffleManager() {
    return SparkEnv.get().shuffleManager();
  }

  /** One of this executor's gauges; 0 before its first shuffle task. */
  static long metric(String name) {
    // Spark's own lookup returns a type that differs between Scala's releases.
    try {
      MetricsSystem system = SparkEnv.get().metricsSystem();
      var sources =
          (scala.collection.Iterable<?>)
              MetricsSystem.class
                  .getMethod("getSourcesByName", String.class)
                  .invoke(system, ShuffleMetrics.NAME);
      return sources.isEmpty()
          ? 0
          : (Long) ((Source) sources.head()).metricRegistry().getGauges().get(name).getValue();
    } catch (ReflectiveOperationException e) {
      throw new LinkageError("Spark has no lookup of metrics sources", e);
    }
  }

  static long fallbacks() {
    return Stream.of(Fallbacks.Kind.values())
        .mapToLong(kind -> metric("fallbacks." + kind.metric))
        .sum();
  }
}
