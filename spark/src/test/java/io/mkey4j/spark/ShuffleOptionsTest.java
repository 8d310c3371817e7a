package io.mkey4j.spark;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;

import io.mkey4j.ksm.Settings;
import org.apache.spark.SparkConf;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

@Tag("spark")
class ShuffleOptionsTest {
  @ParameterizedTest
  @CsvSource({
    "spark.executor.memory, 1g, 96 MiB, 100663296",
    "spark.executor.memory, 40g, 1 GiB, 1073741824",
    "spark.executor.memoryOverheadFactor, 0.5, 128 MiB, 134217728",
    "spark.executor.memoryOverhead, 8192, 2 GiB, 2147483648",
    "spark.mkey4j.files.max_bytes, 4g, 96 MiB, 4294967296",
    "spark.mkey4j.files.max_bytes, 1001, 96 MiB, 1001",
    "spark.mkey4j.files.max_bytes, inf, 96 MiB, 9223372036854775807"
  })
  void eachLimitIsAQuarterOfTheOverheadUnlessItIsSet(
      String name, String value, String pool, long files) {
    ShuffleOptions options = ShuffleOptions.of(new SparkConf().set(name, value));
    assertThat(options.settings().get("pool.max_bytes")).isEqualTo(pool);
    assertThat(options.maxFileBytes()).isEqualTo(files);
  }

  @ParameterizedTest
  @CsvSource({
    "1, 384, 96 MiB, ''",
    "4, 384, 96 MiB, from 384m to 598m",
    "4, 598, 256 MiB, ''",
    "8, 1025, 512 MiB, ''",
    "8, 800, 400 MiB, from 800m to 1025m"
  })
  void thePoolFollowsTheCoresAsFarAsTheOverheadAllows(
      String cores, String overhead, String pool, String advice) {
    ShuffleOptions options =
        ShuffleOptions.of(
            new SparkConf()
                .set("spark.executor.cores", cores)
                .set("spark.executor.memoryOverhead", overhead));

    assertThat(options.settings().get("pool.max_bytes")).isEqualTo(pool);
    assertThat(
            options
                .memory()
                .advice(options.settings())
                .orElse("")
                .replaceAll(".*memoryOverhead (from .* to \\w+).*", "$1"))
        .isEqualTo(advice);
  }

  @Test
  void aLimitThatEqualsTheLibrarysDefaultCountsAndIsWarnedOf() {
    String byDefault = Settings.defaults().get("pool.max_bytes");
    ExecutorMemory memory = ExecutorMemory.of(new SparkConf());

    Settings limited = memory.limit(Settings.defaults().with("pool.max_bytes", byDefault));

    assertThat(limited.get("pool.max_bytes")).isEqualTo(byDefault);
    assertThat(memory.advice(limited))
        .get()
        .asString()
        .contains("too little of spark.executor.memoryOverhead");
  }

  @ParameterizedTest
  @CsvSource({"30, 30000", "250ms, 250", "' 2min ', 120000"})
  void aTimeoutIsInSecondsUnlessItHasAUnit(String text, long millis) {
    assertThat(ShuffleOptions.of(new SparkConf().set(ShuffleOptions.TIMEOUT, text)).timeout())
        .hasMillis(millis);
  }

  @ParameterizedTest
  @ValueSource(strings = {"0", "-1s", "2d", "soon", ""})
  void aBadTimeoutIsNamed(String text) {
    assertThatIllegalArgumentException()
        .isThrownBy(() -> ShuffleOptions.of(new SparkConf().set(ShuffleOptions.TIMEOUT, text)))
        .withMessageContaining(ShuffleOptions.TIMEOUT);
  }
}
