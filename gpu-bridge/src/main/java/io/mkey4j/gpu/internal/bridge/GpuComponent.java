package io.mkey4j.gpu.internal.bridge;

import io.mkey4j.gpu.Vendor;
import io.mkey4j.gpu.internal.driver.Drivers;
import io.mkey4j.gpu.internal.memory.GpuSettings;
import io.mkey4j.ksm.Feature;
import io.mkey4j.ksm.internal.settings.Component;
import io.mkey4j.ksm.internal.settings.Setting;
import io.mkey4j.ksm.internal.settings.SettingValues;
import io.mkey4j.ksm.internal.spi.FeatureResult;
import io.mkey4j.verbs.RdmaException;
import java.nio.file.Path;
import java.util.List;
import java.util.Locale;
import java.util.ServiceLoader;
import java.util.stream.Stream;

/** Makes the GPU settings and features known. */
public final class GpuComponent implements Component {
  /** For {@link ServiceLoader}. */
  public GpuComponent() {}

  @Override
  public List<Setting<?>> settings() {
    return Stream.concat(
            Stream.of(Vendor.values()).map(GpuSettings::of).flatMap(GpuSettings::all),
            Stream.of(
                GpuSettings.CUDA_SYNCHRONIZED,
                GpuSettings.ZE_UNCOMPRESSED,
                GpuSettings.SOCKET_DIR,
                GpuSettings.IDLE_PERCENT))
        .toList();
  }

  @Override
  public List<String> features() {
    return Stream.of(Vendor.values()).map(Vendor::toString).toList();
  }

  @Override
  public Feature probe(String feature, SettingValues values) {
    Vendor vendor = Vendor.valueOf(feature.toUpperCase(Locale.ROOT));
    GpuSettings settings = GpuSettings.of(vendor);
    String library = values.get(settings.library());
    return FeatureResult.trying(
        feature,
        () -> {
          if (!values.get(settings.enable())) {
            throw new RdmaException(
                RdmaException.Reason.UNAVAILABLE, settings.enable().name() + " is no");
          }
          return Path.of(Drivers.load(vendor, library));
        },
        () -> Drivers.open(vendor, library, values.get(settings.memcpyAsync())).close());
  }
}
