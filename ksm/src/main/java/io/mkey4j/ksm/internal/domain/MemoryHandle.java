package io.mkey4j.ksm.internal.domain;

import io.mkey4j.ksm.OwnedMemory;
import io.mkey4j.ksm.RegistrationCache;
import io.mkey4j.ksm.internal.cache.RegionCache;
import io.mkey4j.ksm.internal.key.KeyContext;
import io.mkey4j.ksm.internal.key.RegistrationHandle;
import io.mkey4j.ksm.internal.key.TrackedRegistration;
import io.mkey4j.ksm.internal.pin.OwnedMapping;
import io.mkey4j.ksm.internal.pin.Registrar;
import io.mkey4j.ksm.internal.spi.RegistrationSpec;
import io.mkey4j.verbs.internal.util.Ranges;
import java.nio.ByteBuffer;

/** The one implementation of {@link OwnedMemory}. */
final class MemoryHandle extends RegistrationHandle implements OwnedMemory {
  private final Memory memory;

  /** A registration that releases its pages after its key. */
  static final class Memory extends TrackedRegistration {
    private final OwnedMapping mapping;
    private RegistrationCache.Attachment lent = () -> {};

    Memory(
        KeyContext context,
        RegistrationSpec spec,
        Registrar.Outcome outcome,
        OwnedMapping mapping) {
      super(context, spec, outcome);
      this.mapping = mapping;
    }

    void lendTo(RegionCache cache) {
      lent = cache.lend(pinned(), this);
    }

    @Override
    protected void release() {
      try {
        lent.close();
      } finally {
        super.release();
      }
      // Only now: a key that could not be released still reaches the pages.
      mapping.release();
    }
  }

  MemoryHandle(Memory memory) {
    super(memory);
    this.memory = memory;
  }

  @Override
  public ByteBuffer view(long offset, int length) {
    Ranges.checkPart(offset, length, length());
    return memory.whileOpen(() -> memory.mapping.view(offset, length));
  }
}
