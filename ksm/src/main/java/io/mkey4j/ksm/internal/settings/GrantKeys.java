package io.mkey4j.ksm.internal.settings;

/** The values of {@code ksm.grants}. */
public enum GrantKeys {
  /** Pooled, if a trial that moves bytes passes. */
  AUTO,
  POOLED,
  CREATED
}
