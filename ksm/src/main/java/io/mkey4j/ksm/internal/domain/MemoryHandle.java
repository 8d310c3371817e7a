package io.mkey4j.ksm.internal.domain;

import io.mkey4j.ksm.OwnedMemory;
import io.mkey4j.ksm.RegistrationCache;
import io.mkey4j.ksm.internal.key.RegistrationHandle;
import io.mkey4j.ksm.internal.key.TrackedRegistration;
import io.mkey4j.ksm.internal.pin.OwnedMapping;
import io.mkey4j.ksm.internal.pin.Registrar;
import io.mkey4j.ksm.internal.spi.RegistrationSpec;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.internal.os.LibcAbi;
import io.mkey4j.verbs.internal.util.Ranges;
import io.mkey4j.verbs.internal.util.Teardown;
import java.nio.ByteBuffer;
import java.nio.file.Path;
import java.util.List;

/** The one implementation of {@link OwnedMemory}. */
final class MemoryHandle extends RegistrationHandle implements OwnedMemory {
  private final TrackedRegistration memory;
  private final OwnedMapping mapping;

  private MemoryHandle(TrackedRegistration memory, OwnedMapping mapping) {
    super(memory);
    this.memory = memory;
    this.mapping = mapping;
  }

  /** The caller has entered the domain, here and in {@link #map}. */
  static OwnedMemory allocate(Domain domain, long length, Access access) {
    return own(domain, OwnedMapping.allocate(length), length, access, "allocate");
  }

  static OwnedMemory map(Domain domain, Path file, long offset, long length, Access access) {
    if (access.includes(Access.LOCAL_WRITE)) {
      throw new IllegalArgumentException(
          "%s is mapped read-only, but %s writes".formatted(file, access));
    }
    String reason = "map:" + file.getFileName();
    try {
      return own(
          domain,
          OwnedMapping.map(file, offset, length, LibcAbi.MAP_SHARED),
          length,
          access,
          reason);
    } catch (RdmaException e) {
      if (e.errno() != LibcAbi.EFAULT) {
        throw e;
      }
    }
    // Before Linux 6.2, pinning forces a write fault even for reading, so it needs a private map.
    MemoryHandle copy =
        own(
            domain,
            OwnedMapping.map(file, offset, length, LibcAbi.MAP_PRIVATE),
            length,
            access,
            reason);
    copy.memory
        .plan()
        .fellBack(
            "the kernel would not pin a shared mapping of the file, so its pages were copied");
    return copy;
  }

  private static MemoryHandle own(
      Domain domain, OwnedMapping mapping, long length, Access access, String reason) {
    RegistrationSpec spec;
    Registrar.Outcome outcome;
    try {
      spec =
          RegistrationSpec.of(mapping.address(), length, access)
              .withReason(reason)
              .withoutHugePageAdvice();
      outcome = domain.context().pin(spec);
    } catch (RuntimeException e) {
      Teardown.undo(e, mapping::release);
      throw e;
    }
    RegistrationCache.Attachment lent = domain.cache().lend(outcome.pinned());
    TrackedRegistration memory =
        new TrackedRegistration(domain.context(), spec, outcome) {
          @Override
          protected void release() {
            Teardown.all(lent::close, super::release, mapping::release);
          }
        };
    memory.dependOn(List.of(domain));
    return new MemoryHandle(memory, mapping);
  }

  @Override
  public ByteBuffer view(long offset, int length) {
    Ranges.checkPart(offset, length, length());
    return memory.whileOpen(() -> mapping.view(offset, length));
  }
}
