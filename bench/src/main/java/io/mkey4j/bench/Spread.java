package io.mkey4j.bench;

import java.util.Arrays;
import java.util.Locale;

/** The middle and the ends of some measurements. */
record Spread(double median, double min, double max) {
  static Spread of(double... values) {
    double[] sorted = Arrays.stream(values).sorted().toArray();
    int last = sorted.length - 1;
    return new Spread((sorted[last / 2] + sorted[(last + 1) / 2]) / 2, sorted[0], sorted[last]);
  }

  @Override
  public String toString() {
    return String.format(Locale.ROOT, "%.4g (%.4g to %.4g)", median, min, max);
  }
}
