package io.mkey4j.cli;

import static org.assertj.core.api.Assertions.assertThat;

import com.google.gson.JsonObject;
import com.google.gson.JsonParser;
import io.mkey4j.ksm.Features;
import io.mkey4j.testkit.ChildJvm;
import io.mkey4j.testkit.ProcessResult;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.regex.Pattern;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class InfoCommandTest {
  @Test
  void anUnmetDemandFailsAfterTheReport() {
    ProcessResult result =
        Tool.run(
            "info --json --require CUDA,hip --require verbs --set gpu.cuda.enable=no"
                + " --set gpu.hip.library=/absent/libhip.so --set verbs.device=nosuch0");

    assertThat(result.exitCode()).isEqualTo(1);
    assertThat(result.stderr())
        .contains("mkey4j: cuda is not usable: gpu.cuda.enable is no", "/absent/libhip.so")
        .contains("verbs is not usable")
        .doesNotContain("\tat ");
    JsonObject features = parse(result).getAsJsonObject("features");
    assertThat(features.keySet()).containsExactlyElementsOf(Features.names());
    assertThat(features.get("cuda"))
        .isEqualTo(
            JsonParser.parseString(
                "{built_in: true, loadable: false, usable: false, reason: 'gpu.cuda.enable is"
                    + " no'}"));
  }

  @Test
  void theMemlockLimitIsTheProcesssOwn() {
    ProcessResult result =
        ChildJvm.of(Main.class, "info", "--json").prefix("prlimit", "--memlock=32768").run();

    assertThat(parse(result).getAsJsonObject("memlock").get("bytes").getAsLong()).isEqualTo(32768);
  }

  @Test
  void withoutJnaEverythingIsStillReported(@TempDir Path folder) throws IOException {
    Path notAFolder = Files.createFile(folder.resolve("file"));
    ProcessResult result =
        ChildJvm.of(Main.class, "info").property("jna.tmpdir", notAFolder.toString()).run();

    assertThat(result.exitCode()).as(result.stderr()).isZero();
    assertThat(result.stdout())
        .containsPattern("verbs +yes +no +no")
        .contains("verbs, mlx5, ksm, cuda, hip, ze: JNA is unavailable", "memlock     unknown");
  }

  @Test
  void theLibraryOfDisniIsLoadableEvenWithoutItsJar(@TempDir Path folder) throws IOException {
    Path anyLibrary = Path.of(System.getProperty("java.home"), "lib/libsyslookup.so");
    Path file = Files.copy(anyLibrary, folder.resolve("libdisni.so")).toRealPath();
    ProcessResult result =
        ChildJvm.of(Main.class, "info").property("java.library.path", folder.toString()).run();

    assertThat(result.stdout())
        .containsPattern("disni +no +yes +no +" + Pattern.quote(file + "\n"));
  }

  @Test
  @Tag("standin")
  void theStandInHasKsmAndItsOwnLimits() {
    ProcessResult result =
        ChildJvm.of(Main.class, "info", "--json", "--require", "verbs,mlx5,ksm")
            .env("STANDIN_LOG_MAX_KLM_LIST_SIZE", "5")
            .env("STANDIN_NO_EXPORT", "1")
            .run();

    assertThat(result.exitCode()).as(result.stderr()).isZero();
    JsonObject device = parse(result).getAsJsonArray("devices").get(0).getAsJsonObject();
    assertThat(device.getAsJsonObject("limits").get("ksm_max_entries").getAsInt()).isEqualTo(32);
    assertThat(device.getAsJsonObject("unsupported").keySet())
        .containsExactly("exported", "on_demand");
  }

  @Test
  @Tag("standin")
  void anMlx5DeviceNeedNotHaveKsm() {
    assertThat(Tool.succeed("info --require mlx5 --set mlx5.devx=no").stdout())
        .containsPattern("ksm +yes +yes +no +/.*libmlx5")
        .contains("mlx5_0 has no KSM: mlx5.devx is no");
    assertThat(Tool.run("info --require mlx5 --set verbs.device=mlx5_9").stderr())
        .contains("no device 'mlx5_9'");
  }

  @Test
  @Tag("standin")
  void theDefaultDeviceIsOpenedOnce(@TempDir Path folder) throws IOException {
    Path log = folder.resolve("log");
    ProcessResult result =
        ChildJvm.of(Main.class, "register", "--size", "1m")
            .env("STANDIN_LOG", log.toString())
            .run();

    assertThat(result.exitCode()).as(result.stderr()).isZero();
    // Each opening makes three trial keys, and this range needs no other.
    assertThat(Files.readAllLines(log))
        .filteredOn(line -> line.contains("\"create_mkey\""))
        .hasSize(3);
  }

  @ParameterizedTest
  @CsvSource({"sim, 0, Registering 1 MiB on sim", "nosuch0, 1, nosuch0"})
  void theDefaultDeviceFollowsTheSetting(String device, int exitCode, String said) {
    ProcessResult result =
        ChildJvm.of(Main.class, "register", "--size", "1m")
            .env("MKEY4J_VERBS_DEVICE", device)
            .run();

    assertThat(result.exitCode()).isEqualTo(exitCode);
    assertThat(result.stderr()).contains(said).doesNotContain("so using the simulator");
  }

  @Test
  @Tag("gpu")
  void eachStandInDriverIsUsableAndNamed() {
    String folder = System.getenv("GPU_STANDIN_DIR");

    assertThat(
            Tool.succeed(
                    "info --require cuda,hip,ze --set gpu.hip.library=%s/hip5/libamdhip64.so.5"
                        .formatted(folder))
                .stdout())
        .contains("/libcuda.so", "/hip5/libamdhip64.so", "/libze_loader.so");
  }

  @Test
  @Tag("headers")
  void aLibraryWithoutAGpuIsLoadableButNotUsable() {
    String stub = System.getProperty("testbed.gpu.cuda");

    assertThat(Tool.succeed("info --set gpu.cuda.library=" + stub).stdout())
        .containsPattern("cuda +yes +yes +no +/.*stubs/libcuda.so");
  }

  @Test
  @Tag("softroce")
  void softRoceHasVerbsAlone() {
    assertThat(Tool.succeed("info --require verbs").stdout())
        .containsPattern("mlx5 +yes +yes +no")
        .containsPattern("gathered keys +no")
        .contains("mlx5: rxe0 is not an mlx5 device", "ksm: rxe0 has no KSM");
  }

  private static JsonObject parse(ProcessResult result) {
    return JsonParser.parseString(result.stdout()).getAsJsonObject();
  }
}
