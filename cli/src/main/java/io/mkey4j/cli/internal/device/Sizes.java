package io.mkey4j.cli.internal.device;

import io.mkey4j.ksm.internal.settings.Values;
import java.util.List;
import java.util.Locale;
import picocli.CommandLine.ITypeConverter;
import picocli.CommandLine.TypeConversionException;

/** Reads and writes byte counts. */
public final class Sizes implements ITypeConverter<Long> {
  public static final long GIB = 1L << 30;

  private static final List<String> UNITS = List.of("B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB");

  @Override
  public Long convert(String text) {
    try {
      return Values.parseSize(text);
    } catch (IllegalArgumentException e) {
      throw new TypeConversionException("'" + text + "': " + e.getMessage());
    }
  }

  public static String format(long bytes) {
    int unit = (63 - Long.numberOfLeadingZeros(bytes | 1)) / 10;
    long scale = 1L << (10 * unit);
    return bytes % scale == 0
        ? bytes / scale + " " + UNITS.get(unit)
        : String.format(Locale.ROOT, "%.2f %s", (double) bytes / scale, UNITS.get(unit));
  }
}
