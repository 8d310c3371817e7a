package io.mkey4j.ksm.internal.pool;

import io.mkey4j.ksm.OwnedMemory;

/** One registration of a pool. The pool's lock guards it. */
final class Arena {
  final OwnedMemory memory;

  /** No buffer has had the bytes from here on, so they are still zero. */
  long unusedFrom;

  /** When it was last taken into use, in the order of all. */
  long age;

  Arena(OwnedMemory memory) {
    this.memory = memory;
    this.unusedFrom = memory.address();
  }
}
