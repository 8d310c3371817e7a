package io.mkey4j.ksm.internal.lease;

import io.mkey4j.ksm.OwnedMemory;
import io.mkey4j.ksm.internal.key.KeyContext;
import io.mkey4j.ksm.internal.key.RegistrationHandle;
import io.mkey4j.ksm.internal.key.TrackedRegistration;
import io.mkey4j.ksm.internal.lifecycle.Resource;
import io.mkey4j.ksm.internal.pin.PinnedRange;

/** A backing within memory that the library owns: an arena, or a window of a file. */
public abstract class MemoryBacking implements Backing {
  private final TrackedRegistration registration;
  private final int lkey;

  protected MemoryBacking(OwnedMemory memory) {
    this.registration = RegistrationHandle.behind(memory);
    this.lkey = registration.lkey();
  }

  @Override
  public final KeyContext context() {
    return registration.context();
  }

  @Override
  public final Resource owner() {
    return registration;
  }

  @Override
  public final PinnedRange pinned() {
    return registration.pinned();
  }

  @Override
  public final int lkey() {
    return lkey;
  }

  @Override
  public final boolean isAlive() {
    return registration.isOpen();
  }
}
