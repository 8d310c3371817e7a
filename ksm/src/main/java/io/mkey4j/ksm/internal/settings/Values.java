package io.mkey4j.ksm.internal.settings;

import java.math.BigDecimal;
import java.math.BigInteger;
import java.util.List;
import java.util.Locale;
import java.util.Set;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Stream;

/** Reads values as people type them. A bad one throws with the accepted forms. */
public final class Values {
  private static final String UNITS = "kmgt";
  private static final Pattern SIZE =
      Pattern.compile("(\\d{1,30}(?:\\.\\d{1,30})?)\\s*(?:([kmgt])(?:i?b)?|b)?");
  private static final Pattern HEX = Pattern.compile("0x(\\p{XDigit}{1,30})");

  // A comma, or a point before three digits, is a decimal mark or groups thousands, by country.
  private static final Pattern AMBIGUOUS =
      Pattern.compile(
          "[\\d.]{1,30},\\d[\\d.,]{0,30}\\s*[a-z]{0,3}|\\d{1,3}(?:\\.\\d{3}){1,9}\\s*b?");
  private static final Set<String> INFINITE = Set.of("inf", "infinity", "unlimited");

  private Values() {}

  /** Bytes. Units are powers of 1024, and {@code inf} is {@code Long.MAX_VALUE}. */
  public static long parseSize(String text) {
    String word = text.strip().toLowerCase(Locale.ROOT);
    refuseAmbiguous(word);
    Matcher size = SIZE.matcher(word);
    Matcher hex = HEX.matcher(word);
    try {
      if (INFINITE.contains(word)) {
        return Long.MAX_VALUE;
      } else if (hex.matches()) {
        return new BigInteger(hex.group(1), 16).longValueExact();
      } else if (size.matches()) {
        int shift = size.group(2) == null ? 0 : 10 * (UNITS.indexOf(size.group(2)) + 1);
        BigDecimal bytes = new BigDecimal(size.group(1)).multiply(BigDecimal.valueOf(1L << shift));
        return shift == 0 ? bytes.longValueExact() : bytes.toBigInteger().longValueExact();
      }
    } catch (ArithmeticException e) {
      throw new IllegalArgumentException("expected a whole number of bytes below 2^63", e);
    }
    throw new IllegalArgumentException(
        "expected a size such as 4096, 0x1000, 256m, 256 MiB, 1.5g or inf");
  }

  /** A size for people: {@code 256 MiB}, or bytes where no unit divides it. */
  public static String formatSize(long bytes) {
    int unit = bytes == 0 ? 0 : Math.min(Long.numberOfTrailingZeros(bytes) / 10, UNITS.length());
    if (unit == 0) {
      return bytes == Long.MAX_VALUE ? "inf" : bytes + " B";
    }
    return (bytes >> (10 * unit)) + " " + Character.toUpperCase(UNITS.charAt(unit - 1)) + "iB";
  }

  public static int parseCount(String text, int min, int max) {
    String word = text.strip().toLowerCase(Locale.ROOT);
    refuseAmbiguous(word);
    if (INFINITE.contains(word) && max != Integer.MAX_VALUE) {
      throw new IllegalArgumentException(
          "this cannot be unlimited: expected a whole number from " + min + " to " + max);
    }
    try {
      long count = parseSize(text);
      if (count == Long.MAX_VALUE && max == Integer.MAX_VALUE) {
        return max;
      }
      if (count >= min && count <= max) {
        return (int) count;
      }
    } catch (IllegalArgumentException notANumber) {
      // Reported below, in a count's terms.
    }
    throw new IllegalArgumentException(
        "expected a whole number from "
            + min
            + (max == Integer.MAX_VALUE ? " up, or inf" : " to " + max));
  }

  /** A name or path; empty for {@code auto}. */
  public static String parseName(String text) {
    return text.equalsIgnoreCase("auto") ? "" : text;
  }

  /** A parsed value, spelled so that its parser reads it back. */
  static String format(Object value) {
    if (value instanceof Long bytes) {
      return formatSize(bytes);
    } else if (value instanceof Integer count) {
      return count == Integer.MAX_VALUE ? "inf" : count.toString();
    } else if (value instanceof Boolean on) {
      return on ? "yes" : "no";
    } else if (value instanceof Enum<?> choice) {
      return choice.name().toLowerCase(Locale.ROOT);
    }
    return value.toString().isEmpty() ? "auto" : value.toString();
  }

  private static void refuseAmbiguous(String word) {
    if (AMBIGUOUS.matcher(word).matches()) {
      throw new IllegalArgumentException(
          "the number is ambiguous: write thousands without a separator (1024) and a fraction"
              + " with a point and a unit (1.5g)");
    }
  }

  public static <E extends Enum<E>> E parseChoice(String text, Class<E> type) {
    List<String> names =
        Stream.of(type.getEnumConstants())
            .map(each -> each.name().toLowerCase(Locale.ROOT))
            .toList();
    int index = names.indexOf(text.strip().toLowerCase(Locale.ROOT));
    if (index < 0) {
      throw new IllegalArgumentException("expected one of " + String.join(", ", names));
    }
    return type.getEnumConstants()[index];
  }

  public static boolean parseBoolean(String text) {
    return switch (text.strip().toLowerCase(Locale.ROOT)) {
      case "yes", "y", "on", "true", "1" -> true;
      case "no", "n", "off", "false", "0" -> false;
      default ->
          throw new IllegalArgumentException(
              "expected yes, y, on, true, 1, no, n, off, false or 0");
    };
  }

  public static Ternary parseTernary(String text) {
    if (Set.of("try", "auto").contains(text.strip().toLowerCase(Locale.ROOT))) {
      return Ternary.TRY;
    }
    try {
      return parseBoolean(text) ? Ternary.YES : Ternary.NO;
    } catch (IllegalArgumentException e) {
      throw new IllegalArgumentException("expected try, yes or no", e);
    }
  }
}
