package io.mkey4j.ksm;

/** What {@link KeyDomain#supports} can be asked about. Later releases may add values. */
public enum KeyKind {
  /** {@link Registration#grant(long, long, io.mkey4j.verbs.Access)}. */
  GRANT,
  /** {@link Registration#rebased}. Without KSM the iova must keep the offset within a page. */
  REBASED,
  /** {@link Registration#atomicKey}. */
  ATOMIC,
  /** {@link KeyDomain#gather}. */
  GATHERED,
  /** {@link Registration#symmetricKey}. */
  SYMMETRIC,
  /** {@link Registration#export} and {@link KeyDomain#importKey}. */
  EXPORTED,
  /** {@link KeyDomain#flushKey}. */
  FLUSH,
  /** {@link Request#onDemand}. */
  ON_DEMAND
}
