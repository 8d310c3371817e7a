package io.mkey4j.ksm.internal.plan;

import io.mkey4j.ksm.Plan.Strategy;
import io.mkey4j.ksm.internal.settings.CoreSettings;
import io.mkey4j.ksm.internal.settings.SettingValues;
import io.mkey4j.ksm.internal.settings.Values;
import io.mkey4j.ksm.internal.spi.MemoryKind;
import io.mkey4j.ksm.internal.spi.RegistrationSpec;
import io.mkey4j.mlx5.internal.command.Capabilities;
import io.mkey4j.mlx5.internal.command.KeyLayout;
import io.mkey4j.verbs.RdmaException;
import java.util.Optional;
import java.util.function.LongBinaryOperator;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * Chooses how to register a range. Arithmetic over the settings, the pages and the device's limits.
 */
public final class Planner {
  /** A choice, with its grounds. */
  record Choice(Strategy strategy, Chunking chunking, String why) {}

  // A smaller chunk size is taken as a wish to cut huge pages.
  private static final long SMALLEST_HUGE_PAGE = 2 << 20;

  private final String device;
  private final long prefaultThreshold;
  private final long threshold;
  private final long chunkSize;
  private final long maxMrSize;
  private final Supplier<@Nullable Capabilities> capabilities;
  private final Supplier<String> whyNoKsm;
  private final long hugePage;
  private final LongBinaryOperator forkPageSize;
  private final String small;
  private final String belowThreshold;

  /** {@code forkPageSize} gives, for an address and a length, the page that no cut may split. */
  public Planner(
      String device,
      SettingValues settings,
      long maxMrSize,
      Supplier<@Nullable Capabilities> capabilities,
      Supplier<String> whyNoKsm,
      long hugePage,
      LongBinaryOperator forkPageSize) {
    this.hugePage = hugePage;
    this.forkPageSize = forkPageSize;
    this.prefaultThreshold = settings.get(CoreSettings.PREFAULT_THRESHOLD);
    this.threshold = settings.get(CoreSettings.THRESHOLD);
    this.chunkSize = settings.get(CoreSettings.CHUNK_SIZE);
    this.device = device;
    this.maxMrSize = maxMrSize;
    this.capabilities = capabilities;
    this.whyNoKsm = whyNoKsm;
    this.small =
        "the range is below ksm.prefault_threshold (" + Values.formatSize(prefaultThreshold) + ")";
    this.belowThreshold = "the range is below ksm.threshold (" + Values.formatSize(threshold) + ")";
  }

  public Choice plan(RegistrationSpec spec) {
    Optional<String> special = spec.memoryKind().whyOneRegion();
    if (special.isPresent()) {
      return unchunked(spec, special.get());
    }
    if (spec.length() < threshold && spec.length() <= maxMrSize) {
      return whole(
          spec,
          spec.length() >= prefaultThreshold || !spec.memoryKind().equals(MemoryKind.HOST)
              ? belowThreshold
              : small);
    }
    Capabilities ksm = capabilities.get();
    if (ksm == null) {
      return unchunked(spec, "there is no KSM: " + whyNoKsm.get());
    }
    if (spec.atomic() && !ksm.atomicKeys()) {
      return unchunked(spec, "the device has no atomic KSM keys (umr_modify_atomic_disabled)");
    }
    long largest = Math.min(KeyLayout.MAX_ENTRY_BYTES, Long.highestOneBit(maxMrSize));
    long page =
        spec.memoryKind().equals(MemoryKind.HOST)
            ? forkPageSize.applyAsLong(spec.address(), spec.length())
            : 0;
    if (page > largest) {
      return unchunked(
          spec, "fork protection cannot split its pages of " + Values.formatSize(page));
    }
    // Threads that share a huge page would all fault it in.
    long wanted =
        Math.max(page, chunkSize < SMALLEST_HUGE_PAGE ? chunkSize : Math.max(chunkSize, hugePage));
    for (long size = Math.max(Math.min(wanted, largest), ksm.minEntitySize());
        size <= largest;
        size *= 2) {
      Chunking chunking = new Chunking(spec.address(), spec.length(), size);
      if (KeyLayouts.entryCount(chunking, spec.iova(), alignment(spec)) <= ksm.maxEntries()) {
        return new Choice(Strategy.CHUNKED, chunking, whyChunked(chunking, ksm, wanted));
      }
    }
    return unchunked(
        spec,
        "no chunk size up to %s fits it into the device's %s entries"
            .formatted(Values.formatSize(largest), ksm.maxEntries()));
  }

  /** One memory region, if the device allows one so large. */
  public Choice whole(RegistrationSpec spec, String why) {
    return new Choice(
        worthPrefaulting(spec) ? Strategy.PREFAULTED : Strategy.DIRECT,
        Chunking.none(spec.address(), spec.length()),
        why);
  }

  public boolean fitsOneKey(RegistrationSpec spec) {
    try {
      plan(spec);
      return true;
    } catch (RdmaException tooLarge) {
      return false;
    }
  }

  public boolean fitsOneRegion(RegistrationSpec spec) {
    return spec.length() <= maxMrSize;
  }

  public boolean worthPrefaulting(RegistrationSpec spec) {
    return spec.length() >= prefaultThreshold && spec.memoryKind().equals(MemoryKind.HOST);
  }

  public int alignment(RegistrationSpec spec) {
    Capabilities ksm = spec.atomic() ? capabilities.get() : null;
    return ksm != null ? ksm.atomicAlignment() : 1;
  }

  private Choice unchunked(RegistrationSpec spec, String why) {
    if (!fitsOneRegion(spec)) {
      throw new RdmaException(
          RdmaException.Reason.TOO_LARGE,
          "one key on %s cannot cover %s bytes: its max_mr_size is %s, and %s. %s.registerSegments gives a list of keys"
              .formatted(device, spec.length(), maxMrSize, why, spec.memoryKind().registeredBy()));
    }
    return whole(spec, "not chunked, because " + why);
  }

  private String whyChunked(Chunking chunking, Capabilities limits, long wanted) {
    String why =
        chunking.length() >= threshold
            ? "the range reaches ksm.threshold (" + Values.formatSize(threshold) + ")"
            : "the range is beyond the device's max_mr_size (" + Values.formatSize(maxMrSize) + ")";
    why += ", so chunks of " + Values.formatSize(chunking.size()) + " are joined under one key";
    if (chunking.size() > chunkSize && chunking.size() <= wanted) {
      why += "; ksm.chunk_size (" + Values.formatSize(chunkSize) + ") grew to a huge page";
    } else if (chunking.size() > chunkSize) {
      why +=
          "; ksm.chunk_size (%s) grew to fit the device: at most %s entries, of at least %s"
              .formatted(
                  Values.formatSize(chunkSize),
                  limits.maxEntries(),
                  Values.formatSize(limits.minEntitySize()));
    } else if (chunking.size() < chunkSize) {
      why += "; ksm.chunk_size (" + Values.formatSize(chunkSize) + ") shrank to fit max_mr_size";
    }
    return why;
  }
}
