package io.mkey4j.ksm.internal.pin;

import io.mkey4j.ksm.internal.budget.ProcessBudget;

/**
 * What a pinned range counts for in the process's budget.
 *
 * @param registered its bytes under {@code ksm.max_bytes}
 * @param held its bytes that stay in memory for our sake
 */
record Charge(long registered, long held, boolean pageCache) {
  static final Charge NONE = new Charge(0, 0, false);

  void release() {
    ProcessBudget.REGISTERED.release(registered);
    if (held > 0) {
      ProcessBudget.MEMORY.hold(-held, pageCache);
    }
  }
}
