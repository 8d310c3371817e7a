package io.mkey4j.spark;

import static java.util.Objects.requireNonNull;
import static org.assertj.core.api.Assertions.assertThat;

import io.mkey4j.testkit.ProcessResult;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** Two executor processes, which get the manager by {@code --jars}. */
class ClusterTest {
  private static final Path BUILT = Path.of(System.getProperty("testbed.spark.built", "target"));
  private static final String JAR = BUILT.resolve("mkey4j-spark.jar").toString();

  @Test
  @Tag("spark")
  void withNoDeviceEachExecutorSaysSoOnceAndSparkFetches() throws Exception {
    String expected = sparksOwnResult();

    Map<String, String> printed = submit(List.of(), cluster());

    assertThat(printed).containsEntry("result", expected).containsEntry("rdmaBytes", "0");
    assertThat(Long.parseLong(printed.get("remoteBytes"))).isPositive();
    try (Stream<Path> files = Files.walk(work())) {
      assertThat(files.filter(file -> file.endsWith("stderr")))
          .hasSize(2)
          .allSatisfy(
              log ->
                  assertThat(Files.readAllLines(log))
                      .filteredOn(line -> line.contains("own fetch"))
                      .singleElement()
                      .asString()
                      .contains("RdmaException"));
    }
  }

  @Test
  @Tag("spark-softroce")
  void onSoftRoceAJobReadsByRdmaAndSurvivesAKilledExecutor() throws Exception {
    String expected = sparksOwnResult();

    Map<String, String> printed =
        submit(
            List.of("env", "SOFTROCE_MEM=6G", "SOFTROCE_TIMEOUT=3000", "testbed/softroce"),
            cluster(),
            "kill");

    System.out.println(printed);
    assertThat(printed)
        .containsEntry("result", expected)
        .containsEntry("resultAfterKill", expected)
        .containsEntry("rdmaBytes", printed.get("remoteBytes"))
        .containsEntry("pinnedBytes", "0");
    assertThat(Long.parseLong(printed.get("rdmaBytes"))).isPositive();
    assertThat(Long.parseLong(printed.get("fetchFailures"))).isPositive();
  }

  private static String sparksOwnResult() throws Exception {
    return requireNonNull(submit(List.of(), List.of("--master", "local[2]")).get("result"));
  }

  private static List<String> cluster() {
    List<String> options = new ArrayList<>(List.of("--master", "local-cluster[2,1,1024]"));
    Stream.of(
            "shuffle.manager=" + RdmaShuffleManager.class.getName(),
            "shuffle.readHostLocalDisk=false",
            "reducer.maxBlocksInFlightPerAddress=1",
            "shuffle.io.maxRetries=0",
            "locality.wait=0",
            "executor.extraJavaOptions=-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
            // Emulation is slow.
            "network.timeout=900s",
            "executor.heartbeatInterval=60s",
            "worker.timeout=900",
            "deploy.maxExecutorRetries=3")
        .forEach(option -> options.addAll(List.of("--conf", "spark." + option)));
    // Spark 3 makes the manager before it has fetched the jars.
    if (org.apache.spark.package$.MODULE$.SPARK_VERSION().startsWith("3.")) {
      options.addAll(List.of("--conf", "spark.executor.extraClassPath=" + JAR));
    }
    return options;
  }

  private static Path work() {
    return Path.of(System.getenv("SPARK_HOME"), "work");
  }

  private static Map<String, String> submit(
      List<String> rig, List<String> options, String... arguments) throws Exception {
    org.apache.spark.network.util.JavaUtils.deleteRecursively(
        Files.createDirectories(work()).toFile());
    List<String> command = new ArrayList<>(rig);
    command.add("env");
    Stream.of("SPARK_HOME", "SPARK_SCALA_VERSION", "SPARK_LOCAL_IP")
        .forEach(name -> command.add(name + "=" + System.getenv(name)));
    command.addAll(
        List.of(
            System.getProperty("java.home") + "/bin/java",
            "-XX:TieredStopAtLevel=1",
            "-XX:+UseSerialGC",
            "@testbed/spark/jvm-options",
            "-cp",
            System.getenv("SPARK_HOME") + "/jars/*",
            "org.apache.spark.deploy.SparkSubmit",
            "--jars",
            JAR,
            "--conf",
            "spark.ui.enabled=false",
            "--class",
            ClusterJob.class.getName()));
    command.addAll(options);
    command.add(BUILT.resolve("tests.jar").toString());
    command.addAll(List.of(arguments));
    ProcessResult result =
        ProcessResult.of(new ProcessBuilder(command), Duration.ofMinutes(rig.isEmpty() ? 3 : 55));
    Files.writeString(BUILT.resolve("last-submit.log"), result.stdout() + result.stderr());
    assertThat(result.exitCode()).as("see %s", BUILT.resolve("last-submit.log")).isZero();
    return result
        .stdout()
        .lines()
        .filter(line -> line.matches("[a-zA-Z]+ .*"))
        .map(line -> line.split(" ", 2))
        .collect(Collectors.toMap(words -> words[0], words -> words[1], (first, later) -> first));
  }
}
