package io.mkey4j.ksm.internal.key;

/** A node that limits the keys among its descendants. */
public interface KeyLimit {
  /** Counts a key until it is dead, or throws. One that is counted already changes nothing. */
  void admit(TrackedGrant key);
}
