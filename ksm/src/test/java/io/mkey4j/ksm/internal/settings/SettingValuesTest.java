package io.mkey4j.ksm.internal.settings;

import static io.mkey4j.ksm.internal.settings.CoreSettings.CACHE_MAX_BYTES;
import static io.mkey4j.ksm.internal.settings.CoreSettings.CHUNK_SIZE;
import static io.mkey4j.ksm.internal.settings.CoreSettings.THREADS;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;

import io.mkey4j.ksm.Settings;
import io.mkey4j.testkit.LogCapture;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.Map;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.slf4j.event.Level;

class SettingValuesTest {
  @TempDir Path folder;

  private final Declarations declarations = new Declarations(CoreSettings.ALL);
  private final Map<String, String> environment = new HashMap<>();
  private final Map<String, String> properties = new HashMap<>();
  private final LogCapture log = LogCapture.of(Settings.class.getName(), Level.WARN);

  @AfterEach
  void stopCapturing() {
    log.close();
  }

  @Test
  void theWrongFileGivesAFewWarningsAndACountOfTheRest() throws IOException {
    file("row 1\nksm.threads 101\nksm.threads 102\n".repeat(10_000));
    assertThat(load().get(THREADS)).isEqualTo(102);
    assertThat(log.lines()).hasSize(21).last().asString().startsWith("29979 more");
  }

  @Test
  void eachSourceOverridesTheOneBelowAndIsNamed() throws IOException {
    assertThat(load().source(THREADS)).isEqualTo("default");
    Path file = file("# threads\nksm.threads = 101");
    assertThreads(load(), 101, file + " line 2");
    environment.put("MKEY4J_KSM_THREADS", "102");
    assertThreads(load(), 102, "environment variable MKEY4J_KSM_THREADS");
    properties.put("mkey4j.ksm.threads", "103");
    assertThreads(load(), 103, "system property mkey4j.ksm.threads");
    assertThreads(load().with("ksm.threads", "1").with("ksm.threads", "104"), 104, "code");
    assertThat(log.lines()).isEmpty();
  }

  @Test
  void thePropertyNamesTheFileBeforeTheEnvironmentDoes() throws IOException {
    properties.put("mkey4j.config", file("ksm.threads 101").toString());
    environment.put("MKEY4J_CONFIG", folder.resolve("absent").toString());
    assertThat(load().get(THREADS)).isEqualTo(101);
    assertThat(log.lines()).isEmpty();
  }

  @Test
  void otherProjectsVariablesAndAnEmptyFileNameAreIgnored() {
    environment.putAll(
        Map.of("UCX_IB_REG_MT_CHUNK", "1m", "KSM_CHUNK_SIZE", "1m", "MKEY4J_CONFIG", ""));
    assertThat(load().source(CHUNK_SIZE)).isEqualTo("default");
    assertThat(log.lines()).isEmpty();
  }

  @ParameterizedTest
  @CsvSource({
    "file, line 1",
    "environment, MKEY4J_IB_REG",
    "property, mkey4j.ib_reg",
    "code, from code"
  })
  void aDeprecatedNameWorksAndWarnsOnce(String source, String where) throws IOException {
    switch (source) {
      case "file" -> file("ib_reg_mt_chunk=1m");
      case "environment" -> environment.put("MKEY4J_IB_REG_MT_CHUNK", "1m");
      case "property" -> properties.put("mkey4j.ib_reg_mt_chunk", "1m");
      default -> {}
    }
    for (int i = 0; i < 2; i++) {
      SettingValues values = source.equals("code") ? load().with("ib_reg_mt_chunk", "1m") : load();
      assertThat(values.get(CHUNK_SIZE)).isEqualTo(1 << 20);
    }
    assertThat(log.lines()).singleElement().asString().contains(where, "use ksm.chunk_size");
  }

  @Test
  void aCurrentSynonymIsSilent() {
    assertThat(load().with("cache.max_size", "1k").get(CACHE_MAX_BYTES)).isEqualTo(1024);
    assertThat(log.lines()).isEmpty();
  }

  @ParameterizedTest
  @CsvSource({"ksm.chunk_size=1m, ib_reg_mt_chunk=2m", "ib_reg_mt_chunk=2m, ksm.chunk_size=1m"})
  void atEqualPrecedenceTheNewNameWins(String first, String second) throws IOException {
    file(first + "\n" + second);
    assertThat(load().get(CHUNK_SIZE)).isEqualTo(1 << 20);
    assertThat(log.lines())
        .last()
        .asString()
        .contains("1 MiB from", "wins over 2 MiB as ib_reg_mt_chunk");
  }

  @Test
  void anOldNameWinsFromAHigherSource() throws IOException {
    file("ksm.chunk_size=1m");
    environment.put("MKEY4J_IB_REG_MT_CHUNK", "2m");
    assertThat(load().get(CHUNK_SIZE)).isEqualTo(2 << 20);
  }

  @Test
  void aRepeatedNameIsReportedOnlyIfItsValuesDiffer() throws IOException {
    file("ksm.chunk_size=1m\nKsm.Chunk-Size=1024k\nexport MKEY4J_KSM_CHUNK_SIZE=2m");
    assertThat(load().get(CHUNK_SIZE)).isEqualTo(2 << 20);
    assertThat(log.lines()).singleElement().asString().contains("line 3 wins over 1 MiB", "line 2");
  }

  @ParameterizedTest
  @CsvSource({
    "ksm.chunksize, nearest known one is ksm.chunk_size",
    "devx, nearest known one is mlx5.devx",
    "rcache_max_sise, nearest known one is cache.max_bytes",
    "gpu.cuda.enable, mkey4j-gpu-bridge",
    "accelerator_rocm_memcpy_async, mkey4j-gpu-bridge"
  })
  void anUnknownNameGetsAHintFromEverySource(String name, String hint) throws IOException {
    file(name + "=x");
    environment.put("MKEY4J_" + name, "x");
    properties.put("mkey4j." + name, "x");
    assertThat(load().with(name, "x").source(CHUNK_SIZE)).isEqualTo("default");
    assertThat(log.lines()).hasSize(4).allSatisfy(line -> assertThat(line).contains(name, hint));
  }

  @Test
  void autoIsEverySettingsDefaultAndTheShownValueReadsBack() {
    SettingValues defaults = load();
    for (Setting<?> setting : defaults.declared()) {
      Object expected = defaults.get(setting);
      assertThat((Object) defaults.with(setting.name(), "AUTO").get(setting)).isEqualTo(expected);
      assertThat((Object) defaults.with(setting.name(), defaults.text(setting)).get(setting))
          .isEqualTo(expected);
    }
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      textBlock =
          """
          ksm.threshold     | 256M      | 256 MiB
          ksm.threshold     | 256MB     | 256 MiB
          ksm.threshold     | " 256 MiB"| 256 MiB
          ksm.threshold     | “1.5g”    | 1536 MiB
          ksm.threshold     | 0x1000    | 4 KiB
          ksm.threshold     | Inf       | inf
          cache.max_regions | unlimited | inf
          log.show_keys     | ON        | yes
          mlx5.devx         | False     | no
          cache.policy      | Manual    | manual
          """)
  void valuesAreReadAsPeopleTypeThem(String name, String typed, String meant) {
    SettingValues values = load().with(name, typed);
    assertThat(values.declared())
        .filteredOn(setting -> setting.name().equals(name))
        .extracting(values::text)
        .containsExactly(meant);
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      textBlock =
          """
          ksm.threshold     | 1,5g  | ambiguous
          ksm.threshold     | 1.000 | ambiguous
          cache.max_regions | 1,024 | ambiguous
          ksm.threshold     | -1    | 256 MiB
          ksm.threshold     | ''    | expected a size
          ksm.threads       | inf   | cannot be unlimited
          log.show_keys     | maybe | yes, y, on
          """)
  void aBadValueIsRefusedEvenIfOverridden(String name, String text, String cause)
      throws IOException {
    Path file = file("\n\n" + name + " = " + text);
    properties.put("mkey4j." + name, "1");
    assertThatIllegalArgumentException()
        .isThrownBy(this::load)
        .withMessageContainingAll(name, file + " line 3", "'" + text + "'", cause);
  }

  @ParameterizedTest
  @CsvSource({
    "absent, does not exist",
    "., is a folder",
    "large, larger than 1 MiB",
    "large/x, large/x"
  })
  void aFileThatCannotBeReadIsAnError(String name, String cause) throws IOException {
    Files.writeString(folder.resolve("large"), "#".repeat(SettingsFile.MAX_BYTES + 1));
    environment.put("MKEY4J_CONFIG", folder.resolve(name).toString());
    assertThatIllegalArgumentException()
        .isThrownBy(this::load)
        .withMessageContainingAll("MKEY4J_CONFIG", folder.toString(), cause);
  }

  private Path file(String content) throws IOException {
    Path file = Files.writeString(folder.resolve("settings"), content);
    environment.put("MKEY4J_CONFIG", file.toString());
    return file;
  }

  private SettingValues load() {
    return SettingValues.load(declarations, environment, properties);
  }

  private static void assertThreads(SettingValues values, int threads, String source) {
    assertThat(values.get(THREADS)).isEqualTo(threads);
    assertThat(values.source(THREADS)).isEqualTo(source);
  }
}
