package io.mkey4j.ksm.internal.key;

import io.mkey4j.ksm.ExportedKey;

/** The one implementation of {@link ExportedKey}. */
final class OpenExport extends OpenGrant implements ExportedKey {
  private final ExportToken token;

  OpenExport(ExportToken token, int key, Parts parts) {
    super(
        "exported-key",
        token.iova(),
        token.length(),
        token.access(),
        key,
        key,
        parts,
        Derivations.INDIRECT);
    this.token = token;
  }

  @Override
  public byte[] token() {
    checkOpen();
    return token.encode();
  }
}
