package io.mkey4j.spark;

import static java.util.stream.Collectors.groupingBy;
import static java.util.stream.Collectors.summingLong;
import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.io.Serializable;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.apache.spark.ShuffleSuite;
import org.apache.spark.SparkEnv;
import org.apache.spark.api.java.JavaSparkContext;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.scalatest.Args;
import org.scalatest.Status;
import org.scalatest.tools.Runner;
import scala.collection.Iterator;
import scala.reflect.ClassTag$;
import scala.runtime.AbstractFunction1;

/** Spark's own tests of a shuffle manager, with the executors' simulators on one fabric. */
@Tag("spark-suite")
class ShuffleSuiteTest {
  private static final Path TALLY = ClusterTest.BUILT.resolve("tally").toAbsolutePath();
  private static final Map<String, Map<String, Long>> TALLIES = new LinkedHashMap<>();

  @Test
  void itPassesWithEveryBlockThroughAKeyAndNothingLeaks() {
    System.setProperty("spark.testing", "true");
    System.setProperty("spark.test.home", System.getenv("SPARK_HOME"));

    boolean passed = Runner.run(new String[] {"-oW", "-s", Suite.class.getName()});

    TALLIES.forEach((name, tally) -> System.out.println(tally + " " + name));
    assertThat(passed).isTrue();
    assertThat(TALLIES)
        .allSatisfy(
            (name, tally) -> {
              assertThat(tally.getOrDefault("leaks", 0L)).as("leaks in %s", name).isZero();
              // That one deletes a map output, so that both ways to it fail.
              if (!name.contains("SPARK-4085")) {
                assertThat(tally.getOrDefault("fallbacks", 0L))
                    .as("fallbacks in %s", name)
                    .isZero();
                assertThat(tally.get("keyBytes"))
                    .as("bytes through keys in %s", name)
                    .isEqualTo(tally.get("sparksBytes"));
              }
            });
    assertThat(TALLIES.values())
        .filteredOn(
            tally ->
                tally.getOrDefault("keyBytes", 0L) > 0
                    && tally.getOrDefault("checkedForLeaks", 0L) > 0)
        .hasSizeGreaterThan(12);
  }

  private static final class TallyLeaks
      extends AbstractFunction1<Iterator<Integer>, Iterator<Integer>> implements Serializable {
    private static final long serialVersionUID = 1;

    @Override
    @SuppressWarnings("deprecation") // A task has no other way to its manager.
    public Iterator<Integer> apply(Iterator<Integer> none) {
      ((TallyingShuffleManager) SparkEnv.get().shuffleManager()).tallyLeaks();
      return none;
    }
  }

  /** Public, because ScalaTest makes it. */
  public static final class Suite extends ShuffleSuite {
    private static final long serialVersionUID = 1;

    @Override
    public void beforeAll() {
      super.beforeAll();
      conf()
          .set("spark.shuffle.manager", TallyingShuffleManager.class.getName())
          .set(TallyingShuffleManager.FILE, TALLY.toString())
          .set("spark.mkey4j.shuffle.readOwnBlocks", "true")
          .set("spark.shuffle.readHostLocalDisk", "false")
          .set("spark.ui.enabled", "false")
          .set("spark.executor.extraJavaOptions", "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC")
          .set(
              "spark.executor.extraClassPath",
              String.join(
                  ":",
                  ClusterTest.JAR,
                  ClusterTest.SIM_JAR,
                  ClusterTest.BUILT.resolve("tests.jar").toString()));
    }

    /** An executor is killed without being waited for, so each is asked for its leaks before. */
    @Override
    public void resetSparkContext() {
      try {
        int executors = sc() == null || sc().isLocal() ? 0 : sc().getExecutorIds().size();
        if (executors > 0) {
          tallyLeaksOn(executors);
        }
      } finally {
        super.resetSparkContext();
      }
    }

    /** A barrier stage starts its tasks together, and each executor has one core. */
    private void tallyLeaksOn(int executors) {
      JavaSparkContext.fromSparkContext(sc())
          .parallelize(List.<Integer>of(), executors)
          .rdd()
          .barrier()
          .mapPartitions(new TallyLeaks(), false, ClassTag$.MODULE$.<Integer>apply(Integer.class))
          .count();
    }

    @Override
    public Status runTest(String name, Args args) {
      try {
        Files.writeString(TALLY, "");
        Status status = super.runTest(name, args);
        TALLIES.put(
            name,
            Files.readAllLines(TALLY).stream()
                .map(line -> line.split(" "))
                .collect(
                    groupingBy(words -> words[0], summingLong(words -> Long.parseLong(words[1])))));
        return status;
      } catch (IOException e) {
        throw new UncheckedIOException(e);
      }
    }
  }
}
