package io.mkey4j.ksm.internal.settings;

/** Whether a feature is to be used. */
public enum Ternary {
  /** If it works. */
  TRY,
  /** Its absence is an error. */
  YES,
  NO
}
