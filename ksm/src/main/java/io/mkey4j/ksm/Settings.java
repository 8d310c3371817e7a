package io.mkey4j.ksm;

import io.mkey4j.ksm.internal.settings.SettingValues;

/**
 * Immutable settings. {@code ksm.chunk_size} is also the system property {@code
 * mkey4j.ksm.chunk_size} and the environment variable {@code MKEY4J_KSM_CHUNK_SIZE}.
 *
 * <p>It is for calling, not implementing: releases add methods. The simulator is the test double.
 */
public interface Settings {
  /**
   * Reads, from the highest precedence down: system properties, the environment, the file named by
   * {@code MKEY4J_CONFIG} or the property {@code mkey4j.config}, and the defaults. An unknown name
   * is logged as a warning and ignored.
   *
   * @throws IllegalArgumentException if the file cannot be read, or a value is bad, even an
   *     overridden one; the message says where it was set
   */
  static Settings load() {
    return SettingValues.load();
  }

  /** The defaults alone. */
  static Settings defaults() {
    return SettingValues.defaults();
  }

  /**
   * These settings with one changed; {@code auto} restores its default. An unknown name is logged
   * as a warning and ignored. A synonym does not replace what this method set under the setting's
   * own name.
   *
   * @throws IllegalArgumentException if the value is bad
   */
  Settings with(String name, String value);

  /**
   * As {@link #with}, but a misspelt name is an error.
   *
   * @throws IllegalArgumentException if the name is unknown or the value is bad
   */
  default Settings withStrict(String name, String value) {
    String unused = get(name);
    return with(name, value);
  }

  /**
   * The value in effect, by any of the setting's names, in a spelling that {@link #with} reads
   * back: {@code 64 MiB}, {@code yes}, {@code known}.
   *
   * @throws IllegalArgumentException if the name is unknown; the message has the nearest known one
   */
  String get(String name);

  /**
   * Whether anything has given it a value, even one that equals its default.
   *
   * @throws IllegalArgumentException as {@link #get} does
   */
  boolean isSet(String name);
}
