package io.mkey4j.ksm.internal.key;

import static java.util.Objects.requireNonNull;

import io.mkey4j.ksm.ExportedKey;
import io.mkey4j.ksm.Grant;
import io.mkey4j.ksm.Plan;
import io.mkey4j.ksm.Registration;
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

  /** What is behind a public registration. */
  public static TrackedRegistration behind(Registration registration) {
    if (requireNonNull(registration, "registration") instanceof RegistrationHandle handle) {
      return handle.open;
    }
    throw new IllegalArgumentException(
        registration.getClass().getName() + " is not one of mkey4j's registrations");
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
    return open.beginGrant("grant", offset, length, access, key -> {}).await();
  }

  @Override
  public Grant rebased(long offset, long length, Access access, long iova) {
    return open.rebased("rebased-key", offset, length, access, iova);
  }

  @Override
  public Grant atomicKey() {
    return new DerivedKeys(open).atomic();
  }

  @Override
  public Grant symmetricKey(int slot, Access access, long iova) {
    requireNonNull(access, "access");
    return new DerivedKeys(open).symmetric(slot, iova, access);
  }

  @Override
  public ExportedKey export(Access access) {
    requireNonNull(access, "access");
    return new DerivedKeys(open).export(access);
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
