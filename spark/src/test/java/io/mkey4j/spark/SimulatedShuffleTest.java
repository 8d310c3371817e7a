package io.mkey4j.spark;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.mkey4j.sim.SimulatedDevice;
import java.io.ByteArrayOutputStream;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.function.Function;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.apache.spark.HashPartitioner;
import org.apache.spark.SparkConf;
import org.apache.spark.api.java.JavaPairRDD;
import org.apache.spark.api.java.JavaSparkContext;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;
import scala.Tuple2;

/** Real Spark in local mode, reading its own blocks through the simulator. */
@Tag("spark")
class SimulatedShuffleTest {
  private static final String[] FOR_THE_JOIN = {
    "spark.sql.autoBroadcastJoinThreshold=-1", "spark.sql.shuffle.partitions=20",
        "spark.sql.adaptive.advisoryPartitionSizeInBytes=100k",
    "spark.sql.adaptive.coalescePartitions.minPartitionSize=1k",
        "spark.sql.adaptive.skewJoin.skewedPartitionThresholdInBytes=50k",
        "spark.sql.adaptive.forceOptimizeSkewedJoin=true"
  };

  private SimulatedDevice device = SimulatedDevice.builder().maxMessageSize(64 << 10).build();
  private TaskEnds counted;

  @AfterEach
  void nothingIsLeftOrMisused() {
    assertThat(List.of(device.liveRegions(), device.liveKeys(), device.pinnedBytes()))
        .containsOnly(0L);
    assertThat(device.violations()).isEmpty();
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        "spark.shuffle.compress=true",
        "spark.shuffle.compress=false",
        "spark.io.compression.codec=zstd spark.io.encryption.enabled=true spark.authenticate=true"
            + " spark.network.crypto.enabled=true"
      })
  void jobsGiveSparksOwnResultsAndEveryByteComesThroughAKey(String options) {
    Function<JavaSparkContext, List<Object>> jobs =
        spark ->
            List.of(
                Jobs.sort(spark), Jobs.groupBy(spark, 4, 8), Jobs.reduce(spark), Jobs.join(spark));
    String[] all =
        Stream.concat(Stream.of(FOR_THE_JOIN), Stream.of(options.split(" ")))
            .toArray(String[]::new);
    List<Object> expected = run(false, jobs, all);
    long records = counted.records.sum();

    assertThat(run(true, jobs, all)).isEqualTo(expected);

    assertThat(device.bytesMoved()).isPositive().isEqualTo(counted.remoteBytes.sum());
    assertThat(counted.localBytes.sum()).isZero();
    assertThat(counted.bytesBy("RDMA")).isEqualTo(device.bytesMoved());
    assertThat(counted.records.sum()).isEqualTo(records);
  }

  @Test
  void registrationsGrowWithMapOutputsAndRemovingAShuffleReleasesThem() {
    List<Long> blocks = new ArrayList<>();
    List<Long> regions = new ArrayList<>();
    for (int[] shape : new int[][] {{6, 21}, {6, 210}, {12, 21}}) {
      long before = device.regionsCreated();
      run(
          true,
          spark -> {
            Jobs.groupBy(spark, shape[0], shape[1]);
            assertThat(device.pinnedBytes()).isPositive();
            // The last release is not waited for, and the pool is trimmed only by a removal.
            while (device.pinnedBytes() > 0) {
              Jobs.shuffleManager().unregisterShuffle(0);
            }
            return null;
          });
      regions.add(device.regionsCreated() - before);
      blocks.add(counted.remoteBlocks.sum());
    }

    // The first count has the pool's region and the domain's trials too. One map has no output.
    assertThat(regions).containsExactly(regions.get(0), regions.get(0), regions.get(0) + 6);
    assertThat(blocks).containsExactly(5 * 21L, 5 * 105L, 11 * 21L);
  }

  @Test
  void aKeyOutlivesItsShuffleWhileAReducerReadsThroughIt() {
    Map<Integer, Long> expected = run(false, spark -> Jobs.groupBy(spark, 1, 1));

    Map<Integer, Long> result =
        run(
            true,
            spark -> {
              device.holdCompletions(true);
              CompletableFuture<Map<Integer, Long>> job =
                  CompletableFuture.supplyAsync(() -> Jobs.groupBy(spark, 1, 1));
              // The map output, and then the reducer's buffer.
              while (device.liveRegions() < 2) {
                assertThat(job).isNotDone();
              }
              Jobs.shuffleManager().unregisterShuffle(0);
              device.holdCompletions(false);
              return job.join();
            });

    assertThat(result).isEqualTo(expected);
    assertThat(counted.fetchFailures).isEmpty();
  }

  @Test
  void aFailedReadGoesToSparksFetchAndShowsInTheMetrics() {
    Map<Integer, Long> expected = run(false, Jobs::reduce);
    Map<Integer, Long> result =
        run(
            true,
            spark -> {
              Jobs.reduce(spark);
              assertThat(Jobs.metric("rdmaBytesRead")).isPositive().isEqualTo(device.bytesMoved());
              assertThat(Jobs.metric("pinnedBytes")).isPositive();
              assertThat(Jobs.fallbacks()).isZero();
              device.cutConnections();
              Map<Integer, Long> again = Jobs.reduce(spark);
              assertThat(Jobs.metric("fallbacks.read")).isOne();
              assertThat(Jobs.metric("fallbacks.peer")).isPositive();
              return again;
            });
    assertThat(result).isEqualTo(expected);
    assertThat(counted.fetchFailures).isEmpty();
    assertThat(counted.stages)
        .map(Map::keySet)
        .containsExactly(Set.of("RDMA"), Set.of("fallback read", "fallback peer"));
  }

  @Test
  void aCardThatWasAbsentOrLostIsOpenedAgain() {
    SimulatedDevice first = device;
    first.lose();
    run(
        true,
        spark -> {
          Map<Integer, Long> expected = Jobs.reduce(spark);
          assertThat(Jobs.metric("fallbacks.unusable")).isPositive();
          for (int card = 0; card < 2; card++) {
            device.lose();
            device = SimulatedDevice.builder().build();
            SimulatedShuffleManager.device = device;
            while (device.bytesMoved() == 0) {
              assertThat(Jobs.reduce(spark)).isEqualTo(expected);
            }
          }
          assertThat(Jobs.metric("rdmaBytesRead")).isGreaterThan(device.bytesMoved());
          return null;
        },
        "spark.mkey4j.shuffle.timeout=1s");
    assertThat(counted.fetchFailures).isEmpty();
  }

  @Test
  @Tag("large")
  void aJoinOfHalfAGibibyteOnFourCoresGoesByRdmaUnderTheDefaults() {
    device = SimulatedDevice.builder().build();
    long rows =
        run(
            true,
            spark -> {
              JavaPairRDD<Integer, byte[]> side =
                  spark
                      .parallelize(IntStream.range(0, 8).boxed().toList(), 8)
                      .flatMapToPair(
                          map -> {
                            Random random = new Random(map);
                            return IntStream.range(0, 512)
                                .mapToObj(
                                    i -> {
                                      byte[] value = new byte[64 << 10];
                                      random.nextBytes(value);
                                      return new Tuple2<>(map * 512 + i, value);
                                    })
                                .iterator();
                          });
              return side.join(side.mapValues(value -> value), 8)
                  .filter(row -> Arrays.equals(row._2()._1(), row._2()._2()))
                  .count();
            },
            "spark.master=local[4]");

    assertThat(rows).isEqualTo(4096);
    assertThat(counted.remoteBytes.sum()).isGreaterThan(512L << 20);
    assertThat(counted.bytesBy("RDMA"))
        .as("%s", counted.stages)
        .isGreaterThan(counted.remoteBytes.sum() * 99 / 100);
  }

  @ParameterizedTest
  @CsvSource({
    "0, spark.app.name=x, memlock",
    "1000000000, spark.mkey4j.pool.max_bytes=4k, pool.max_bytes",
    "1000000000, spark.network.crypto.enabled=true spark.authenticate=true, in the clear"
  })
  void withNoRoomOrNoEncryptionSparkFetchesAndThatIsSaidOnce(
      long memlock, String options, String cause) {
    Map<Integer, Long> expected = run(false, Jobs::reduce);
    device = SimulatedDevice.builder().memlock(memlock).build();
    PrintStream err = System.err;
    ByteArrayOutputStream log = new ByteArrayOutputStream();
    System.setErr(new PrintStream(log, true, StandardCharsets.UTF_8));
    try {
      assertThat(run(true, Jobs::reduce, options.split(" "))).isEqualTo(expected);
    } finally {
      System.setErr(err);
    }

    assertThat(
            log.toString(StandardCharsets.UTF_8).lines().filter(line -> line.contains("own fetch")))
        .singleElement()
        .asString()
        .contains(cause);
    assertThat(device.bytesMoved()).isZero();
  }

  @Test
  @Tag("large")
  void aBlockBeyondTwoGibibytesGoesToDiskThroughASmallBuffer() {
    int records = 2100;
    long[] pinned = new long[1];
    device = SimulatedDevice.builder().build();

    List<Integer> marks =
        run(
            true,
            spark -> {
              List<Integer> seen =
                  spark
                      .parallelize(List.of(0), 1)
                      .flatMapToPair(
                          unused ->
                              IntStream.range(0, records)
                                  .mapToObj(
                                      i -> {
                                        byte[] value = new byte[1 << 20];
                                        value[value.length - 1] = (byte) i;
                                        return new Tuple2<>(i, value);
                                      })
                                  .iterator())
                      .partitionBy(new HashPartitioner(1))
                      .map(pair -> (pair._1() - pair._2()[(1 << 20) - 1]) & 0xff)
                      .collect();
              pinned[0] = device.pinnedBytes();
              return seen;
            },
            "spark.shuffle.compress=false",
            "spark.executor.memoryOverhead=12g",
            "spark.serializer=org.apache.spark.serializer.KryoSerializer");

    assertThat(marks).hasSize(records).containsOnly(0);
    assertThat(device.bytesMoved()).isGreaterThan(1L << 31).isEqualTo(counted.bytesToDisk.sum());
    assertThat(pinned[0] - device.bytesMoved()).as("pinned beside the file").isLessThan(33L << 20);
  }

  @Test
  void aMisspeltOptionIsNamed() {
    assertThatThrownBy(() -> run(true, Jobs::reduce, "spark.mkey4j.shuffle.thread=2"))
        .hasMessageContaining("spark.mkey4j.shuffle.thread is unknown");
  }

  private <T> T run(boolean rdma, Function<JavaSparkContext, T> job, String... options) {
    SimulatedShuffleManager.device = device;
    SparkConf conf =
        new SparkConf()
            .setMaster("local[2]")
            .setAppName("test")
            .set("spark.ui.enabled", "false")
            // Shuffles are removed only when a test says so.
            .set("spark.cleaner.referenceTracking", "false");
    if (rdma) {
      conf.set("spark.shuffle.manager", SimulatedShuffleManager.class.getName())
          .set("spark.shuffle.readHostLocalDisk", "false")
          .set("spark.mkey4j.shuffle.readOwnBlocks", "true");
    }
    Stream.of(options)
        .map(option -> option.split("=", 2))
        .forEach(option -> conf.set(option[0], option[1]));
    counted = new TaskEnds();
    try (JavaSparkContext spark = new JavaSparkContext(conf)) {
      spark.sc().addSparkListener(counted);
      return job.apply(spark);
    }
  }
}
