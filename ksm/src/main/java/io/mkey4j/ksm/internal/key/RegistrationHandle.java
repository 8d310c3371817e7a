package io.mkey4j.ksm.internal.key;

import static java.util.Objects.requireNonNull;

import io.mkey4j.ksm.ExportedKey;
import io.mkey4j.ksm.Grant;
import io.mkey4j.ksm.OwnedMemory;
import io.mkey4j.ksm.Plan;
import io.mkey4j.ksm.Registration;
import io.mkey4j.ksm.internal.lifecycle.Resource;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.internal.seam.LocalKey;
import io.mkey4j.verbs.internal.seam.Pd;
import java.lang.ref.Reference;

/**
 * What the application holds of a registration. The domain holds only what is behind it, so the
 * garbage collector can tell when the application has dropped it unclosed.
 */
public class RegistrationHandle implements Registration, LocalKey {
  private final TrackedRegistration open;

  public RegistrationHandle(TrackedRegistration open) {
    this.open = open;
    open.reportWhenDropped(this);
  }

  static TrackedRegistration behind(Registration registration, Resource domain) {
    if (registration instanceof RegistrationHandle handle && handle.open.belongsTo(domain)) {
      return handle.open;
    }
    throw new IllegalArgumentException(registration + " does not belong to " + domain);
  }

  /** What is behind memory that the library made for itself. */
  public static TrackedRegistration behind(OwnedMemory memory) {
    return ((RegistrationHandle) memory).open;
  }

  @Override
  public long address() {
    return open.pinned().address();
  }

  @Override
  public Plan plan() {
    return open.plan();
  }

  @Override
  public long iova() {
    return open.iova();
  }

  @Override
  public long length() {
    return open.length();
  }

  @Override
  public Pd pd() {
    return open.context().hca().pd();
  }

  @Override
  public int lkey() {
    return open.lkey();
  }

  @Override
  public int rkey() {
    return open.rkey();
  }

  @Override
  public Access access() {
    return open.access();
  }

  @Override
  public Grant grant(long offset, long length, Access access) {
    requireNonNull(access, "access");
    return open.exact(keys -> keys.grant("grant", offset, length, access));
  }

  @Override
  public Grant rebased(long offset, long length, Access access, long iova) {
    requireNonNull(access, "access");
    return open.exact(keys -> keys.at("rebased-key", offset, length, access, iova));
  }

  @Override
  public Grant atomicKey() {
    return open.derive(DerivedKeys::atomic);
  }

  @Override
  public Grant symmetricKey(int slot, Access access, long iova) {
    requireNonNull(access, "access");
    return open.derive(keys -> keys.symmetric(slot, iova, access));
  }

  @Override
  public ExportedKey export(Access access) {
    requireNonNull(access, "access");
    return open.derive(keys -> keys.export(access));
  }

  @Override
  public void prefetch(long offset, long length) {
    open.prefetch(offset, length);
  }

  @Override
  public void close() {
    try {
      open.close();
    } finally {
      Reference.reachabilityFence(this);
    }
  }

  @Override
  public String toString() {
    return open.toString();
  }
}
