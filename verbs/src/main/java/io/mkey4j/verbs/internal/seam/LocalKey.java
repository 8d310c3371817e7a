package io.mkey4j.verbs.internal.seam;

import java.nio.ByteBuffer;
import org.jspecify.annotations.Nullable;

/** A key that knows where its lkey is valid. */
public interface LocalKey {
  /** It may throw {@link IllegalStateException} once the key is closed. */
  Pd pd();

  /** Its bytes from index 0 on, if reading them with the CPU can never fault; otherwise null. */
  default @Nullable ByteBuffer readableBytes() {
    return null;
  }
}
