package io.mkey4j.ksm.internal.pool;

import io.mkey4j.ksm.internal.key.MemoryHandle;
import io.mkey4j.ksm.internal.key.RegistrationHandle;
import io.mkey4j.ksm.internal.key.TrackedRegistration;

/** One registration of a pool. The pool's lock guards it. */
final class Arena {
  final MemoryHandle memory;
  final TrackedRegistration registration;

  /** Whether it was made for no buffer in particular. */
  final boolean forAnySize;

  /** No buffer has had the bytes from here on, so they are still zero. */
  long unusedFrom;

  /** When it was last taken into use, in the order of all. */
  long age;

  Arena(MemoryHandle memory, boolean forAnySize) {
    this.memory = memory;
    this.registration = RegistrationHandle.behind(memory);
    this.forAnySize = forAnySize;
    this.unusedFrom = memory.address();
  }
}
