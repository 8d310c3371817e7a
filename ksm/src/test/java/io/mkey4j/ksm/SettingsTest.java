package io.mkey4j.ksm;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class SettingsTest {
  @ParameterizedTest
  @CsvSource({
    "ksm.chunk_size, 64 MiB",
    "MKEY4J_IB_REG_MT_CHUNK, 64 MiB",
    "verbs.device, auto",
    "mlx5.devx, try",
    "log.show_keys, no"
  })
  void aValueIsFoundByAnyNameAndReadsBack(String name, String value) {
    assertThat(Settings.defaults().get(name)).isEqualTo(value);
    assertThat(Settings.defaults().withStrict(name, value).get(name)).isEqualTo(value);
  }

  @Test
  void aStrictChangeTakesEffect() {
    assertThat(Settings.defaults().withStrict("ksm.threads", "3").get("ksm.threads"))
        .isEqualTo("3");
  }

  @Test
  void aMisspeltNameIsAnErrorThatNamesTheNearestOne() {
    assertThatThrownBy(() -> Settings.defaults().withStrict("ksm.thread", "3"))
        .isInstanceOf(IllegalArgumentException.class)
        .hasMessage("unknown setting ksm.thread: the nearest known one is ksm.threads");
    assertThatThrownBy(() -> Settings.defaults().get("ksm.thread"))
        .hasMessageContaining("ksm.threads");
  }
}
