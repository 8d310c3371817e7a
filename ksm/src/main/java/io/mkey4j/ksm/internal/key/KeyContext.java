package io.mkey4j.ksm.internal.key;

import io.mkey4j.ksm.internal.device.Hca;
import io.mkey4j.ksm.internal.device.KeySupport;
import io.mkey4j.ksm.internal.lifecycle.AsyncCalls;
import io.mkey4j.ksm.internal.lifecycle.Janitor;
import io.mkey4j.ksm.internal.lifecycle.Node;
import io.mkey4j.ksm.internal.pin.Pages;
import io.mkey4j.ksm.internal.pin.PinnedRange;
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
    Node domain,
    Janitor janitor,
    Hca hca,
    Registrar registrar,
    KeySupport support,
    boolean recordsLeakSites,
    boolean trustsPeers) {
  /** The rights of the arena, window or entry beneath a lease that has {@code access}. */
  public Access beneath(Access access) {
    return trustsPeers ? access : Rights.local(access);
  }

  public AsyncCalls async() {
    return janitor.async();
  }

  /** Registers, and stops early only if {@code owner} closes or the thread is interrupted. */
  public PinnedRange pin(Node owner, RegistrationSpec spec, Pages pages) {
    return registrar.register(task(List.of(owner), spec).of(pages)).pinned();
  }

  /** A registration that stops early if any of {@code owners} closes. */
  public RegistrationTask task(List<? extends Node> owners, RegistrationSpec spec) {
    return new RegistrationTask(owners, spec, janitor.callbacks());
  }

  /**
   * Registers as a child of the task's owners, which the caller has entered, and returns the handle
   * or leaves nothing.
   *
   * @param afterwards lets go of the memory, once nothing is registered; also if this throws
   */
  public <H> H register(
      RegistrationTask task, Runnable afterwards, Function<TrackedRegistration, H> handle) {
    Registrar.Outcome outcome = null;
    TrackedRegistration tracked = null;
    try {
      outcome = registrar.register(task);
      tracked = new TrackedRegistration(this, task.spec(), outcome, afterwards);
      task.owners().forEach(tracked::dependOn);
      return handle.apply(tracked);
    } catch (Throwable e) {
      if (tracked != null) {
        Teardown.undo(e, tracked::close);
      } else {
        PinnedRange pinned = outcome != null ? outcome.pinned() : null;
        Teardown.undo(e, () -> registrar.abandon(pinned, afterwards));
      }
      throw e;
    }
  }
}
