package io.mkey4j.ksm;

/** A key that another function of the same adapter may import. Closing it cuts off importers. */
public interface ExportedKey extends Grant {
  /**
   * What {@link KeyDomain#importKey} takes. It holds a secret.
   *
   * @throws IllegalStateException if this is closed
   */
  byte[] token();
}
