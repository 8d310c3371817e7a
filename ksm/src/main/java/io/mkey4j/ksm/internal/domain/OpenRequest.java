package io.mkey4j.ksm.internal.domain;

import static java.util.Objects.requireNonNull;

import io.mkey4j.ksm.PendingRegistration;
import io.mkey4j.ksm.Request;
import io.mkey4j.ksm.internal.spi.RegistrationSpec;
import java.util.OptionalInt;
import org.jspecify.annotations.Nullable;

/** A request while it is being registered, which no longer needs the application's descriptor. */
final class OpenRequest implements AutoCloseable {
  final RegistrationSpec spec;
  private final @Nullable DmabufMemory dmabuf;

  OpenRequest(Request request) {
    OptionalInt descriptor = requireNonNull(request, "request").dmabuf();
    dmabuf =
        descriptor.isEmpty()
            ? null
            : DmabufMemory.open(descriptor.getAsInt(), request.address(), request.length());
    try {
      spec = dmabuf == null ? RegistrationSpec.of(request) : RegistrationSpec.of(request, dmabuf);
    } catch (Throwable e) {
      close();
      throw e;
    }
  }

  /** Registers on another thread, and closes this once that has ended or can no longer start. */
  PendingRegistration startOn(Domain domain) {
    try {
      return domain.start(
          spec,
          cancelled -> {
            try (OpenRequest open = this) {
              return domain.register(open.spec, cancelled);
            }
          },
          this::close);
    } catch (Throwable e) {
      close();
      throw e;
    }
  }

  /** Idempotent. */
  @Override
  public void close() {
    if (dmabuf != null) {
      dmabuf.close();
    }
  }
}
