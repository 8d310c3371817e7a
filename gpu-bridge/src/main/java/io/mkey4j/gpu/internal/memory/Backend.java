package io.mkey4j.gpu.internal.memory;

import io.mkey4j.gpu.GpuBridge;
import io.mkey4j.gpu.Vendor;
import io.mkey4j.gpu.internal.driver.Driver;
import io.mkey4j.gpu.internal.driver.Driver.Allocation;
import io.mkey4j.gpu.internal.driver.Driver.Dmabuf;
import io.mkey4j.gpu.internal.driver.Drivers;
import io.mkey4j.ksm.internal.observe.LogOnce;
import io.mkey4j.ksm.internal.settings.SettingValues;
import io.mkey4j.ksm.internal.settings.Ternary;
import io.mkey4j.verbs.RdmaException;
import java.util.List;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** One vendor within a bridge: its settings, and its driver once that is needed. */
public final class Backend {
  /** Where drivers come from: {@link Drivers}, except in tests. */
  public interface Loader {
    Loader SYSTEM =
        new Loader() {
          @Override
          public Driver open(Vendor vendor, String library, boolean asyncCopies) {
            return Drivers.open(vendor, library, asyncCopies);
          }

          @Override
          public boolean inProcess(Vendor vendor, String library) {
            return Drivers.inProcess(vendor, library);
          }
        };

    Driver open(Vendor vendor, String library, boolean asyncCopies);

    boolean inProcess(Vendor vendor, String library);
  }

  private static final Logger LOG = LoggerFactory.getLogger(GpuBridge.class);

  private final Vendor vendor;
  private final Loader loader;
  private final SettingValues values;
  private final GpuSettings settings;
  private final Ternary dmabuf;

  private final LogOnce logged = new LogOnce();
  private volatile @Nullable Driver driver;

  public Backend(Vendor vendor, SettingValues values, Loader loader) {
    this.vendor = vendor;
    this.loader = loader;
    this.values = values;
    this.settings = GpuSettings.of(vendor);
    this.dmabuf = values.get(settings.dmabuf());
  }

  public Vendor vendor() {
    return vendor;
  }

  public Ternary dmabuf() {
    return dmabuf;
  }

  /** How much idle entries may keep alive of a GPU with so much memory. */
  public long idleLimit(long memoryBytes) {
    return memoryBytes / 100 * values.get(GpuSettings.IDLE_PERCENT);
  }

  public @Nullable Driver openDriver() {
    return driver;
  }

  public Driver driver() {
    Driver open = driver;
    return open != null ? open : load();
  }

  /** Opens the driver if the application uses it, as it must to have pointers from it. */
  public boolean joinIfInProcess() {
    try {
      if (driver == null
          && values.get(settings.enable())
          && loader.inProcess(vendor, values.get(settings.library()))) {
        load();
      }
    } catch (RdmaException e) {
      LOG.debug("{} is in the process, but not usable: {}", vendor, e.getMessage());
    }
    return driver != null;
  }

  /** Throws if a card must not be given such memory. It calls no driver. */
  void checkKind(Allocation allocation) {
    if (allocation.kind() == Driver.Kind.MIGRATING) {
      throw new RdmaException(
          RdmaException.Reason.UNSUPPORTED,
          "0x%x is %s memory, which migrates and cannot be registered: allocate it with %s"
              .formatted(
                  allocation.base(),
                  vendor == Vendor.ZE ? "shared" : "managed",
                  switch (vendor) {
                    case CUDA -> "cuMemAlloc or cudaMalloc";
                    case HIP -> "hipMalloc";
                    case ZE -> "zeMemAllocDevice";
                  }));
    }
    if (allocation.kind() == Driver.Kind.MAYBE_COMPRESSED
        && !values.get(GpuSettings.ZE_UNCOMPRESSED)) {
      throw new RdmaException(
          RdmaException.Reason.UNSUPPORTED,
          ("0x%x is Level Zero memory that mkey4j did not allocate. It may be compressed, which no"
                  + " call tells, and a peer would then read garbage. Allocate it with a"
                  + " ze_external_memory_export_desc_t, and vouch for that with %s=yes; or use"
                  + " Gpu.allocate")
              .formatted(allocation.base(), GpuSettings.ZE_UNCOMPRESSED.name()));
    }
  }

  /** Readies the segments of a range for a card, or throws if only the application can. */
  public void prepare(List<Allocation> segments) {
    boolean askedContext = false;
    for (Allocation segment : segments) {
      boolean virtual = segment.kind() == Driver.Kind.VIRTUAL;
      if (!(virtual && askedContext)
          && !driver().prepareForRdma(segment)
          && !values.get(GpuSettings.CUDA_SYNCHRONIZED)) {
        throw new RdmaException(
            RdmaException.Reason.UNSUPPORTED,
            ("0x%x is VMM or pool memory of %s:%s. A copy to it may return before a card can read"
                 + " the bytes, and a peer would then read old ones. Call Gpu.prepareForRdma() at"
                 + " start-up; or synchronize after each copy, and vouch for that with %s=yes")
                .formatted(
                    segment.base(),
                    vendor,
                    segment.device(),
                    GpuSettings.CUDA_SYNCHRONIZED.name()));
      }
      askedContext |= virtual;
    }
  }

  /** Null if importers will have to do without, and so cannot register the memory. */
  public @Nullable Dmabuf dmabufForImporters(Allocation allocation) {
    try {
      return dmabuf == Ternary.NO
          ? null
          : driver().exportDmabuf(allocation, allocation.base(), allocation.size());
    } catch (RdmaException e) {
      if (dmabuf == Ternary.YES) {
        throw e;
      }
      if (logged.isNews(String.valueOf(e.getMessage()))) {
        LOG.warn(
            "{} memory at 0x{} is exported for GPU access alone: {}",
            vendor,
            Long.toHexString(allocation.base()),
            e.getMessage());
      }
      return null;
    }
  }

  public void close() {
    Driver open = driver;
    driver = null;
    if (open != null) {
      open.close();
    }
  }

  private synchronized Driver load() {
    if (!values.get(settings.enable())) {
      throw new RdmaException(
          RdmaException.Reason.UNAVAILABLE, settings.enable().name() + " is no");
    }
    Driver open = driver;
    if (open == null) {
      open =
          loader.open(vendor, values.get(settings.library()), values.get(settings.memcpyAsync()));
      driver = open;
    }
    return open;
  }
}
