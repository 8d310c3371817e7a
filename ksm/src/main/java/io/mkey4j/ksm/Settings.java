package io.mkey4j.ksm;

import io.mkey4j.ksm.internal.settings.SettingValues;

/**
 * Immutable settings. {@code ksm.chunk_size} is also the system property {@code
 * mkey4j.ksm.chunk_size} and the environment variable {@code MKEY4J_KSM_CHUNK_SIZE}.
 */
public interface Settings {
  /**
   * The defaults, overridden by the environment, overridden by system properties.
   *
   * @throws IllegalArgumentException if a value is bad; the message says where it was set
   */
  static Settings load() {
    return SettingValues.load();
  }

  /** The defaults alone. */
  static Settings defaults() {
    return SettingValues.defaults();
  }

  /**
   * These settings with one changed.
   *
   * @throws IllegalArgumentException if the value is bad
   */
  Settings with(String name, String value);
}
