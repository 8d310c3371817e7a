package io.mkey4j.ksm.internal.key;

import io.mkey4j.ksm.internal.lifecycle.Node;

/** A node that limits the keys among its descendants. A class, since each key looks for one. */
public abstract class KeyLimit extends Node {
  /** Counts a key until it is dead, or throws. One that is counted already changes nothing. */
  public abstract void admit(TrackedGrant key);
}
