package io.mkey4j.ksm.internal.settings;

/** The values of {@code ksm.grants}. */
public enum GrantKeys {
  AUTO,
  CREATED,
  POOLED
}
