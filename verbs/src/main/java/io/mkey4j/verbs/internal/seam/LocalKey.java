package io.mkey4j.verbs.internal.seam;

/** A key that knows where its lkey is valid. */
public interface LocalKey {
  /** It may throw {@link IllegalStateException} once the key is closed. */
  Pd pd();
}
