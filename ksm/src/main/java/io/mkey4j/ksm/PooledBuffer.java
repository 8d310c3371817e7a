package io.mkey4j.ksm;

import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.internal.util.Ranges;
import java.nio.ByteBuffer;

/**
 * A lease that owns its bytes until it closes. Any thread may close it, and closing it again does
 * nothing, whoever has the bytes by then.
 */
public interface PooledBuffer extends Lease {
  /** Where the first byte lies in this process; 0 if the buffer is empty. */
  long address();

  /**
   * The same bytes as a lease of another domain: on another card, or in another tenant's protection
   * domain. Its keys are exact too. It closes with this buffer or that domain at the latest. The
   * buffer's arena is registered there once, when first needed.
   *
   * @throws IllegalArgumentException if only the pool's domain has {@code ksm.trust_peers}, and so
   *     did not zero the buffer
   * @throws RdmaException as {@link KeyDomain#register(Request)} does
   */
  Lease on(KeyDomain domain);

  /**
   * A new view of part of the buffer, in the native byte order, for one thread at a time. Drop it
   * before the buffer closes: it then shows another owner's bytes, or zeros.
   *
   * @throws IllegalArgumentException if the part is out of range
   */
  ByteBuffer view(long offset, int length);

  /**
   * A new view of exactly the buffer's bytes.
   *
   * @throws IllegalStateException if it is longer than a {@code ByteBuffer} can be
   */
  default ByteBuffer view() {
    return view(0, Ranges.viewLength(length()));
  }
}
