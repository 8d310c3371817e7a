package io.mkey4j.ksm.internal.domain;

import io.mkey4j.ksm.RegistrationCache;
import io.mkey4j.ksm.internal.cache.RegionCache;
import io.mkey4j.ksm.internal.key.KeyContext;
import io.mkey4j.ksm.internal.key.TrackedRegistration;
import io.mkey4j.ksm.internal.pin.Registrar;
import io.mkey4j.ksm.internal.spi.RegistrationSpec;

/** A registration of memory whose lifetime is known, so that a cache may use its key. */
class LentRegistration extends TrackedRegistration {
  private final Runnable afterwards;
  private RegistrationCache.Attachment lent = () -> {};

  /** {@code afterwards} lets go of the memory. */
  LentRegistration(
      KeyContext context, RegistrationSpec spec, Registrar.Outcome outcome, Runnable afterwards) {
    super(context, spec, outcome);
    this.afterwards = afterwards;
  }

  final LentRegistration lendTo(RegionCache cache) {
    lent = cache.lend(pinned(), this);
    return this;
  }

  @Override
  protected final void release() {
    try {
      lent.close();
    } finally {
      super.release();
    }
    // Only now: a key that could not be released still reaches the pages.
    afterwards.run();
  }
}
