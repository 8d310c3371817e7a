package io.mkey4j.spark;

import static java.util.Objects.requireNonNull;
import static org.assertj.core.api.Assertions.assertThat;

import io.mkey4j.sim.SimulatedDevice;
import io.mkey4j.testkit.ProcessResult;
import java.io.IOException;
import java.net.ServerSocket;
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
  static final Path BUILT = Path.of(System.getProperty("testbed.spark.built", "target"));
  static final String JAR = BUILT.resolve("mkey4j-spark.jar").toString();
  static final String SIM_JAR =
      SimulatedDevice.class.getProtectionDomain().getCodeSource().getLocation().getPath();
  private static String sparksOwnResult;

  @Test
  @Tag("spark")
  void withNoDeviceEachExecutorSaysSoOnceAndSparkFetches() throws Exception {
    String expected = sparksOwnResult();

    Map<String, String> printed = submit(List.of(), cluster(JAR));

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
  @Tag("spark")
  void withTheShuffleServiceAKilledExecutorCostsNoFetchFailure() throws Exception {
    Map<String, String> printed = submit(List.of(), simulatedWithService(), "kill");

    assertThat(printed)
        .containsEntry("result", sparksOwnResult())
        .containsEntry("resultAfterKill", sparksOwnResult())
        .containsEntry("rdmaBytes", printed.get("remoteBytes"))
        .containsEntry("fetchFailures", "0");
    assertThat(Long.parseLong(printed.get("rdmaBytes"))).isPositive();
  }

  @Test
  @Tag("spark")
  void withAuthenticationTheBlocksOfAReleasedExecutorComeFromTheShuffleService() throws Exception {
    Map<String, String> printed =
        submit(
            List.of(),
            simulatedWithService(
                "authenticate=true",
                "authenticate.secret=test",
                "dynamicAllocation.enabled=true",
                "dynamicAllocation.shuffleTracking.enabled=false",
                "dynamicAllocation.minExecutors=1",
                "dynamicAllocation.initialExecutors=2",
                "dynamicAllocation.executorIdleTimeout=4s",
                "dynamicAllocation.schedulerBacklogTimeout=1h"),
            "release");

    assertThat(printed)
        .containsEntry("result", sparksOwnResult())
        .containsEntry("resultAfterRelease", sparksOwnResult())
        .containsEntry("fetchFailures", "0");
    assertThat(Long.parseLong(printed.get("rdmaBytes"))).isPositive();
    assertThat(Long.parseLong(printed.get("peerFallbacks"))).isPositive();
  }

  @Test
  @Tag("spark-softroce")
  void onSoftRoceAJobReadsByRdmaAndSurvivesAKilledExecutor() throws Exception {
    String expected = sparksOwnResult();

    Map<String, String> printed =
        submit(
            List.of("env", "SOFTROCE_MEM=6G", "SOFTROCE_TIMEOUT=3000", "testbed/softroce"),
            cluster(JAR),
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
    if (sparksOwnResult == null) {
      sparksOwnResult =
          requireNonNull(
              submit(List.of(), List.of("--master", "local[2]", "--jars", JAR)).get("result"));
    }
    return sparksOwnResult;
  }

  private static List<String> simulatedWithService(String... more) throws IOException {
    List<String> options = cluster(JAR, SIM_JAR);
    try (ServerSocket free = new ServerSocket(0)) {
      Stream.concat(
              Stream.of(
                  "mkey4j.verbs.device=sim",
                  "executor.cores=1",
                  "shuffle.service.enabled=true",
                  "shuffle.service.db.enabled=false",
                  "shuffle.service.port=" + free.getLocalPort()),
              Stream.of(more))
          .forEach(option -> options.addAll(List.of("--conf", "spark." + option)));
    }
    return options;
  }

  private static List<String> cluster(String... jars) {
    List<String> options =
        new ArrayList<>(
            List.of("--master", "local-cluster[2,1,1024]", "--jars", String.join(",", jars)));
    Stream.of(
            "shuffle.manager=" + RdmaShuffleManager.class.getName(),
            "shuffle.readHostLocalDisk=false",
            "reducer.maxBlocksInFlightPerAddress=1",
            "shuffle.io.maxRetries=0",
            "locality.wait=0",
            "executor.extraJavaOptions=-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
            // Emulation is slow.
            "network.timeout=900s",
            "mkey4j.shuffle.timeout=900s",
            "executor.heartbeatInterval=60s",
            "worker.timeout=900",
            "deploy.maxExecutorRetries=3")
        .forEach(option -> options.addAll(List.of("--conf", "spark." + option)));
    // Spark 3 makes the manager before it has fetched the jars.
    if (org.apache.spark.package$.MODULE$.SPARK_VERSION().startsWith("3.")) {
      options.addAll(List.of("--conf", "spark.executor.extraClassPath=" + String.join(":", jars)));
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
