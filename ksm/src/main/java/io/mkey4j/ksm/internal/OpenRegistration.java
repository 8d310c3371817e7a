package io.mkey4j.ksm.internal;

import static java.util.Objects.requireNonNull;

import io.mkey4j.ksm.ExportedKey;
import io.mkey4j.ksm.Grant;
import io.mkey4j.ksm.Plan;
import io.mkey4j.ksm.Registration;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.internal.LibcAbi;
import io.mkey4j.verbs.internal.Ranges;
import java.lang.ref.Reference;
import java.util.List;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;

/** The one implementation of {@link Registration}. */
class OpenRegistration extends OpenKey implements Registration {
  private static final int PREFETCH_STEP = 1 << 30;
  private static final int PREFETCH_ATTEMPTS = 100;

  private final Domain domain;
  private final Pinned pinned;
  private final Plan plan;

  // It keeps the memory's owner reachable, so it is dropped on release.
  private @Nullable Order order;

  OpenRegistration(Domain domain, Order order, Registrar.Outcome outcome) {
    super(
        order.reason(),
        order.iova(),
        order.length(),
        order.access(),
        outcome.pinned().lkey(),
        outcome.pinned().rkey());
    this.domain = domain;
    this.pinned = outcome.pinned();
    this.plan = outcome.plan();
    this.order = order;
  }

  static OpenRegistration of(Registration registration, Domain domain) {
    if (registration instanceof OpenRegistration ours && ours.domain.equals(domain)) {
      return ours;
    }
    throw new IllegalArgumentException(registration + " does not belong to " + domain);
  }

  @Override
  public long address() {
    return pinned.address();
  }

  @Override
  public Plan plan() {
    return plan;
  }

  @Override
  public Grant grant(long offset, long length, Access access) {
    return derive(keys -> keys.grant("grant", offset, length, access, iova() + offset));
  }

  @Override
  public Grant rebased(long offset, long length, Access access, long iova) {
    return derive(keys -> keys.grant("rebased-key", offset, length, access, iova));
  }

  @Override
  public Grant atomicKey() {
    return derive(Derivations::atomic);
  }

  @Override
  public Grant symmetricKey(int slot, Access access, long iova) {
    return derive(keys -> keys.symmetric(slot, iova, access));
  }

  @Override
  public ExportedKey export(Access access) {
    return derive(keys -> keys.export(access));
  }

  @Override
  public void prefetch(long offset, long length) {
    Ranges.checkPart(offset, length, length());
    enter();
    try {
      for (long done = 0;
          requireNonNull(order).onDemand() && done < length;
          done += PREFETCH_STEP) {
        prefetchStep(iova() + offset + done, (int) Math.min(length - done, PREFETCH_STEP));
      }
    } finally {
      exit();
    }
  }

  /** The caller has entered this. */
  Derivations derivations() {
    return new Derivations(domain, requireNonNull(order), pinned);
  }

  @Override
  protected String kind() {
    return "Registration";
  }

  @Override
  protected void release() {
    try {
      domain.registrar().release(pinned);
    } finally {
      Reference.reachabilityFence(order);
    }
    // Not reached after a failure: the card may then still write to the owner's memory.
    order = null;
  }

  private <T extends OpenGrant> T derive(Function<Derivations, T> maker) {
    return whileOpen(
        () -> {
          T key = maker.apply(derivations());
          key.dependOn(List.of(this));
          return key;
        });
  }

  // EAGAIN means that the kernel was moving the pages just then.
  private void prefetchStep(long iova, int length) {
    for (int attempt = 1; ; attempt++) {
      try {
        domain
            .card()
            .pd()
            .prefetch(pinned.lkey(), iova, length, access().includes(Access.LOCAL_WRITE));
        return;
      } catch (RdmaException e) {
        if (e.errno() != LibcAbi.EAGAIN || attempt == PREFETCH_ATTEMPTS) {
          throw e;
        }
      }
    }
  }
}
