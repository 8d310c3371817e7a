package io.mkey4j.ksm.internal.pool;

import io.mkey4j.ksm.OwnedMemory;
import io.mkey4j.ksm.internal.key.RegistrationHandle;

/** One registration of a pool. The pool's lock guards it. */
final class Arena {
  final OwnedMemory memory;
  final OtherDomains elsewhere;

  /** Whether it was made for no buffer in particular. */
  final boolean forAnySize;

  /** No buffer has had the bytes from here on, so they are still zero. */
  long unusedFrom;

  /** When it was last taken into use, in the order of all. */
  long age;

  Arena(OwnedMemory memory, boolean forAnySize) {
    this.memory = memory;
    this.forAnySize = forAnySize;
    this.elsewhere = new OtherDomains(RegistrationHandle.behind(memory));
    this.unusedFrom = memory.address();
  }
}
