package io.mkey4j.ksm.internal.domain;

import io.mkey4j.ksm.OwnedMemory;
import io.mkey4j.ksm.internal.key.RegistrationHandle;
import io.mkey4j.ksm.internal.key.TrackedRegistration;
import io.mkey4j.ksm.internal.lifecycle.Resource;
import io.mkey4j.ksm.internal.pin.OwnedMapping;
import io.mkey4j.verbs.internal.util.Ranges;
import java.nio.ByteBuffer;

/** The one implementation of {@link OwnedMemory}. */
final class MemoryHandle extends RegistrationHandle implements OwnedMemory {
  private final Resource memory;
  private final OwnedMapping mapping;

  MemoryHandle(TrackedRegistration memory, OwnedMapping mapping) {
    super(memory);
    this.memory = memory;
    this.mapping = mapping;
  }

  @Override
  public ByteBuffer view(long offset, int length) {
    Ranges.checkPart(offset, length, length());
    return memory.whileOpen(() -> mapping.view(offset, length));
  }
}
