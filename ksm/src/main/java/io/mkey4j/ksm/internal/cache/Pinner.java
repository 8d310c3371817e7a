package io.mkey4j.ksm.internal.cache;

import io.mkey4j.ksm.internal.key.KeyContext;
import io.mkey4j.ksm.internal.pin.PinnedRange;
import io.mkey4j.verbs.Access;

/** How a cache makes and releases registrations. It calls these with no lock held. */
public interface Pinner {
  PinnedRange pin(long address, long length, Access access);

  void release(PinnedRange pinned);

  /** What grants on leases are made in. */
  KeyContext context();
}
