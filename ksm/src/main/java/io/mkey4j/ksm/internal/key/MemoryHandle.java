package io.mkey4j.ksm.internal.key;

import io.mkey4j.ksm.OwnedMemory;
import io.mkey4j.ksm.internal.lifecycle.Node;
import io.mkey4j.ksm.internal.pin.OwnedMapping;
import io.mkey4j.verbs.internal.util.Ranges;
import java.nio.ByteBuffer;

/** The one implementation of {@link OwnedMemory}. */
public final class MemoryHandle extends RegistrationHandle implements OwnedMemory {
  private final Node memory;
  public final OwnedMapping mapping;

  public MemoryHandle(TrackedRegistration memory, OwnedMapping mapping) {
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
