package io.mkey4j.ksm.internal.key;

import io.mkey4j.ksm.ExportedKey;

/** The one implementation of {@link ExportedKey}. */
final class TrackedExport extends TrackedGrant implements ExportedKey {
  private final ExportToken token;

  TrackedExport(ExportToken token, int key, KeyResources resources) {
    super(
        "exported-key",
        token.iova(),
        token.length(),
        token.access(),
        key,
        key,
        resources,
        DerivedKeys.INDIRECT);
    this.token = token;
  }

  @Override
  public byte[] token() {
    checkOpen();
    return token.encode();
  }
}
