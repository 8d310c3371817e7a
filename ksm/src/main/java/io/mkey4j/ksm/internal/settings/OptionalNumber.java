package io.mkey4j.ksm.internal.settings;

import io.mkey4j.verbs.internal.seam.PathOptions;

/** A number that may be left open, which {@code toString} spells as the parser reads it. */
public record OptionalNumber(int value, boolean hex) {
  static OptionalNumber parse(String text, int min, int max, boolean hex) {
    return new OptionalNumber(
        text.equalsIgnoreCase("auto") ? PathOptions.AUTO : Values.parseCount(text, min, max), hex);
  }

  @Override
  public String toString() {
    return value == PathOptions.AUTO
        ? "auto"
        : hex ? "0x" + Integer.toHexString(value) : Integer.toString(value);
  }
}
