package io.mkey4j.ksm.internal.spi;

import java.util.List;
import java.util.function.BooleanSupplier;
import org.jspecify.annotations.Nullable;

/**
 * The whole allocations of a device that a cache entry keeps alive, even once the application has
 * freed them.
 *
 * @param device equal for one device throughout the process
 * @param idleLimit how many bytes of the device all idle entries may keep alive; {@link #EXEMPT} if
 *     this one does not count
 */
public record Footprint(Object device, long idleLimit, List<Part> parts) {
  public static final long EXEMPT = Long.MAX_VALUE;

  /**
   * One allocation.
   *
   * @param id equal for one allocation throughout the process, and for no later one
   * @param freed asks the driver, with no lock held; null if the entry is told in another way
   */
  public record Part(Object id, long bytes, @Nullable BooleanSupplier freed) {}

  public long bytes() {
    return parts.stream().mapToLong(Part::bytes).sum();
  }

  public Footprint exempt() {
    return new Footprint(device, EXEMPT, parts);
  }
}
