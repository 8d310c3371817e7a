package io.mkey4j.ksm;

import io.mkey4j.verbs.internal.util.Ranges;
import java.nio.ByteBuffer;

/**
 * A registration that owns its memory. Closing it releases the key and then the pages, at once.
 * Leases within it need no registration. Safe across threads.
 */
public interface OwnedMemory extends Registration {
  /**
   * A new view of part of the memory; read-only for a file. A view that outlives the registration
   * reads zeros, and keeps only its addresses reserved.
   *
   * <p>Its byte order is the native one for {@link KeyDomain#allocate}, and big-endian for {@link
   * KeyDomain#map}. Like any buffer, a view is for one thread at a time.
   *
   * @throws IllegalArgumentException if the part is empty or out of range
   */
  ByteBuffer view(long offset, int length);

  /**
   * A new view of all the memory.
   *
   * @throws IllegalStateException if it is longer than a buffer can be
   */
  default ByteBuffer view() {
    return view(0, Ranges.viewLength(length()));
  }
}
