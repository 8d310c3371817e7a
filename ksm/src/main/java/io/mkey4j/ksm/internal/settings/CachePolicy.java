package io.mkey4j.ksm.internal.settings;

/** Which idle entries a cache keeps. */
public enum CachePolicy {
  /** Those whose memory has a known lifetime. */
  KNOWN,
  /** All; the application invalidates before it frees. */
  MANUAL,
  /** Those of known lifetime, and those whose pages the kernel can be asked to watch. */
  WATCHED
}
