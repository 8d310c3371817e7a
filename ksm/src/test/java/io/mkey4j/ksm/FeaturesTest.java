package io.mkey4j.ksm;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.mkey4j.verbs.RdmaException;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

class FeaturesTest {
  @Test
  void theBuildFillsInTheVersion() {
    assertThat(Features.version()).matches("\\d+\\.\\d+\\.\\d+(-\\w+)?");
  }

  @Test
  void withoutTheBridgeNoGpuFeatureIsBuiltIn() {
    Features features = Features.probe(Settings.defaults());

    assertThat(Features.builtIn()).startsWith("verbs", "mlx5", "ksm").doesNotContain("cuda");
    assertThat(features.all()).extracting(Feature::name).isEqualTo(Features.names());
    assertThat(features.all().stream().filter(Feature::builtIn).map(Feature::name))
        .containsExactlyElementsOf(Features.builtIn());
    assertThatThrownBy(() -> features.require("cuda", "ze"))
        .isInstanceOf(RdmaException.class)
        .hasMessageContainingAll("cuda is not usable: mkey4j-gpu-bridge", "ze is not usable");
    assertThatIllegalArgumentException()
        .isThrownBy(() -> features.require("rocm"))
        .withMessageContaining("'rocm': choose from verbs");
  }

  @Test
  @Tag("standin")
  void aDeviceReportsWhatItsDomainSupports() {
    Features features = Features.probe(Settings.defaults());
    features.require("verbs", "mlx5", "ksm");
    Probe.Device device = features.rdma().devices().get(0);

    assertThat(device.supports(KeyKind.GATHERED)).isTrue();
    assertThat(device.missingCapability(KeyKind.ON_DEMAND).orElseThrow()).contains("odp_caps");
    assertThat(features.get("ksm").library().orElseThrow()).isRegularFile();
    assertThatThrownBy(device.limits()::clear).isInstanceOf(UnsupportedOperationException.class);
  }
}
