package io.mkey4j.ksm.internal.settings;

import io.mkey4j.ksm.Settings;
import java.util.function.Supplier;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** The warnings about one source of settings. The wrong file could have one on every line. */
final class Warnings implements AutoCloseable {
  private static final Logger LOG = LoggerFactory.getLogger(Settings.class);
  private static final int MAX_SHOWN = 20;

  private int count;

  void add(Supplier<String> warning) {
    if (++count <= MAX_SHOWN) {
      LOG.warn("{}", warning.get());
    }
  }

  @Override
  public void close() {
    if (count > MAX_SHOWN) {
      LOG.warn(
          "{} more warnings about the same source of settings are left out", count - MAX_SHOWN);
    }
  }
}
