package io.mkey4j.ksm.internal.key;

import io.mkey4j.ksm.internal.device.Hca;
import io.mkey4j.ksm.internal.device.KeySupport;
import io.mkey4j.ksm.internal.lifecycle.Resource;
import io.mkey4j.ksm.internal.pin.Pages;
import io.mkey4j.ksm.internal.pin.Registrar;
import io.mkey4j.ksm.internal.pin.RegistrationTask;
import io.mkey4j.ksm.internal.spi.RegistrationSpec;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.internal.util.Rights;
import io.mkey4j.verbs.internal.util.Teardown;
import java.util.List;
import java.util.function.Function;

/**
 * What keys need of the domain that they are made in.
 *
 * @param recordsLeakSites whether each registration keeps the stack that made it
 * @param trustsPeers whether a lease has the rkey of what lies beneath it
 */
public record KeyContext(
    Resource domain,
    Hca hca,
    Registrar registrar,
    KeySupport support,
    boolean recordsLeakSites,
    boolean trustsPeers) {
  /** The rights of the arena, window or entry beneath a lease that has {@code access}. */
  public Access beneath(Access access) {
    return trustsPeers ? access : Rights.local(access);
  }

  /** Registers, and stops early only if the domain closes or the thread is interrupted. */
  public Registrar.Outcome pin(RegistrationSpec spec, Pages pages) {
    return registrar.register(new RegistrationTask(domain, spec, () -> false).of(pages));
  }

  /**
   * Registers for {@code owners}, which the caller has entered, and returns the handle or leaves
   * nothing.
   */
  public <R extends TrackedRegistration, H> H register(
      RegistrationTask task,
      List<? extends Resource> owners,
      Function<Registrar.Outcome, R> track,
      Function<R, H> handle) {
    Registrar.Outcome outcome = registrar.register(task);
    R tracked = null;
    try {
      tracked = track.apply(outcome);
      tracked.dependOn(owners);
      return handle.apply(tracked);
    } catch (Throwable e) {
      Teardown.undo(
          e, tracked != null ? tracked::close : () -> registrar.release(outcome.pinned()));
      throw e;
    }
  }
}
