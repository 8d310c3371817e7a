package io.mkey4j.gpu.internal;

import io.mkey4j.gpu.Vendor;
import io.mkey4j.ksm.internal.settings.Component;
import io.mkey4j.ksm.internal.settings.Setting;
import java.util.List;
import java.util.ServiceLoader;
import java.util.stream.Stream;

/** Makes the GPU settings known. */
public final class GpuComponent implements Component {
  /** For {@link ServiceLoader}. */
  public GpuComponent() {}

  @Override
  public List<Setting<?>> settings() {
    return Stream.of(Vendor.values()).map(GpuSettings::of).flatMap(GpuSettings::all).toList();
  }
}
