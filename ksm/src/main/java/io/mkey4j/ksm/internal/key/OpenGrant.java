package io.mkey4j.ksm.internal.key;

import io.mkey4j.ksm.Grant;
import io.mkey4j.verbs.Access;

/** The one implementation of {@link Grant}. */
public class OpenGrant extends OpenKey implements Grant {
  private final Parts parts;
  private final String explanation;

  OpenGrant(
      String reason,
      long iova,
      long length,
      Access access,
      int lkey,
      int rkey,
      Parts parts,
      String explanation) {
    super(reason, iova, length, access, lkey, rkey);
    this.parts = parts;
    this.explanation = explanation;
  }

  @Override
  public String explain() {
    return explanation;
  }

  @Override
  protected String kind() {
    return "Grant";
  }

  @Override
  protected void release() {
    parts.release();
  }
}
