package io.mkey4j.ksm.internal;

import io.mkey4j.ksm.Plan;
import io.mkey4j.ksm.Registration;
import java.lang.ref.Reference;
import org.jspecify.annotations.Nullable;

/** The one implementation of {@link Registration}. */
class OpenRegistration extends OpenKey implements Registration {
  private final Registrar registrar;
  private final Pinned pinned;
  private final Plan plan;
  private @Nullable Object owner;

  OpenRegistration(Domain domain, Order order, Registrar.Outcome outcome) {
    super(
        order.reason(),
        order.iova(),
        order.length(),
        order.access(),
        outcome.pinned().lkey(),
        outcome.pinned().rkey());
    this.registrar = domain.registrar();
    this.pinned = outcome.pinned();
    this.plan = outcome.plan();
    this.owner = order.owner();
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
  protected String kind() {
    return "Registration";
  }

  @Override
  protected void release() {
    try {
      registrar.release(pinned);
    } finally {
      Reference.reachabilityFence(owner);
    }
    // Not reached after a failure: the card may then still write to the owner's memory.
    owner = null;
  }
}
