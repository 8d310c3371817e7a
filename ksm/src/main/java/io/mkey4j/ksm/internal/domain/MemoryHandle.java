package io.mkey4j.ksm.internal.domain;

import io.mkey4j.ksm.OwnedMemory;
import io.mkey4j.ksm.internal.key.OpenRegistration;
import io.mkey4j.ksm.internal.key.RegistrationHandle;
import io.mkey4j.ksm.internal.pin.Job;
import io.mkey4j.ksm.internal.pin.Pages;
import io.mkey4j.ksm.internal.pin.Registrar;
import io.mkey4j.ksm.internal.spi.Order;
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
  private final OpenRegistration memory;
  private final Pages pages;

  private MemoryHandle(OpenRegistration memory, Pages pages) {
    super(memory);
    this.memory = memory;
    this.pages = pages;
  }

  /** The caller has entered the domain, here and in {@link #map}. */
  static OwnedMemory allocate(Domain domain, long length, Access access) {
    return own(domain, Pages.allocate(length), length, access, "allocate");
  }

  static OwnedMemory map(Domain domain, Path file, long offset, long length, Access access) {
    if (access.includes(Access.LOCAL_WRITE)) {
      throw new IllegalArgumentException(
          "%s is mapped read-only, but %s writes".formatted(file, access));
    }
    String reason = "map:" + file.getFileName();
    try {
      return own(
          domain, Pages.map(file, offset, length, LibcAbi.MAP_SHARED), length, access, reason);
    } catch (RdmaException e) {
      if (e.errno() != LibcAbi.EFAULT) {
        throw e;
      }
    }
    // Before Linux 6.2, pinning forces a write fault even for reading, so it needs a private map.
    MemoryHandle copy =
        own(domain, Pages.map(file, offset, length, LibcAbi.MAP_PRIVATE), length, access, reason);
    copy.memory
        .plan()
        .fellBack(
            "the kernel would not pin a shared mapping of the file, so its pages were copied");
    return copy;
  }

  private static MemoryHandle own(
      Domain domain, Pages pages, long length, Access access, String reason) {
    Order order;
    Registrar.Outcome outcome;
    try {
      order = Order.of(pages.address(), length, access).withReason(reason);
      outcome = domain.registrar().register(new Job(domain, order, () -> false));
    } catch (RuntimeException e) {
      Teardown.undo(e, pages::release);
      throw e;
    }
    Runnable leaveCache = domain.cache().lend(outcome.pinned());
    OpenRegistration memory =
        new OpenRegistration(domain, order, outcome) {
          @Override
          protected void release() {
            Teardown.all(leaveCache, super::release, pages::release);
          }
        };
    memory.dependOn(List.of(domain));
    return new MemoryHandle(memory, pages);
  }

  @Override
  public ByteBuffer view(long offset, int length) {
    Ranges.checkPart(offset, length, length());
    return memory.whileOpen(() -> pages.view(offset, length));
  }
}
