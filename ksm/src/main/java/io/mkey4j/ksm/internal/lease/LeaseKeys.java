package io.mkey4j.ksm.internal.lease;

import static java.util.Objects.requireNonNull;

import io.mkey4j.ksm.Lease;
import io.mkey4j.ksm.internal.device.KeyBinding;
import io.mkey4j.ksm.internal.key.KeySource;
import io.mkey4j.ksm.internal.key.TrackedGrant;
import io.mkey4j.verbs.RemoteKey;
import io.mkey4j.verbs.internal.util.Handles;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;
import org.jspecify.annotations.Nullable;

/**
 * The parent of one lease's keys, made when the first is asked for. It refers to neither the lease
 * nor its backing, so that the collector can still tell when those were dropped.
 *
 * <p>Most leases get one pooled key at a random address and no other. It holds that one itself,
 * which halves the objects and the steps of a send.
 */
final class LeaseKeys extends KeySource {
  private static final String REASON = "lease-key";
  private static final VarHandle AT_RANDOM =
      Handles.field(MethodHandles.lookup(), "atRandom", Object.class);
  private static final VarHandle AT_IOVA =
      Handles.field(MethodHandles.lookup(), "atIova", Object.class);
  private static final VarHandle REMOTE =
      Handles.field(MethodHandles.lookup(), "remote", RemoteKey.class);

  /** A {@link KeyBinding} from before its bind, or a {@link TrackedGrant} that works. */
  @SuppressWarnings("unused")
  private volatile @Nullable Object atRandom;

  @SuppressWarnings("unused")
  private volatile @Nullable Object atIova;

  /** What the binding gives, once it works. */
  @SuppressWarnings("unused")
  private volatile @Nullable RemoteKey remote;

  // A peer can reach it for as long as the keys live, even if the lease is dropped.
  @SuppressWarnings("unused")
  private @Nullable Object kept;

  LeaseKeys(Backing backing, Lease lease, @Nullable Object kept) {
    super(
        backing.context(),
        null,
        backing.pinned(),
        lease.iova(),
        lease.length(),
        lease.access(),
        backing.grantable(lease.access()));
    this.kept = kept;
  }

  @Override
  public long iova() {
    return address();
  }

  @Override
  public boolean holdsKey() {
    return atRandom instanceof KeyBinding;
  }

  /** The key at a random address if it has been made, or null. */
  @Nullable RemoteKey remoteIfMade() {
    checkOpen();
    return atRandom instanceof TrackedGrant made ? made.remote() : remote;
  }

  /** Starts the key at a random address, unless that is begun. Null if this holds it itself. */
  @Nullable TrackedGrant beginRemote() {
    KeyBinding binding = pooled(true);
    if (binding != null) {
      binding.submit();
      return null;
    }
    return atRandom instanceof TrackedGrant made
        ? made
        : beginGrant(REASON, 0, length(), access(), key -> {});
  }

  /** Gives that key as one that this holds itself, with its bind yet to be submitted; or null. */
  @Nullable KeyBinding pooled(boolean mayWait) {
    if (atRandom == null) {
      enter();
      try {
        KeyBinding binding = bindWhole(REASON, mayWait);
        if (binding != null && !AT_RANDOM.compareAndSet(this, (Object) null, (Object) binding)) {
          context().hca().revokeKey(binding);
        }
      } finally {
        exit();
      }
    }
    return atRandom instanceof KeyBinding binding ? binding : null;
  }

  /** Finishes what {@link #beginRemote} returned. */
  RemoteKey remote(@Nullable TrackedGrant begun) {
    if (begun != null) {
      keep(begun.await(), AT_RANDOM);
    }
    RemoteKey made = remoteIfMade();
    return made != null ? made : awaitBind();
  }

  /** Undoes a {@link #beginRemote} as far as no other call may share it. */
  void cancel(TrackedGrant begun) {
    if (!begun.equals(atRandom)) {
      begun.close();
    }
  }

  /** Closes this and gives its own key, which is yet to be revoked, if that is all that it has. */
  @Nullable KeyBinding closeWithOnlyKey() {
    if (atRandom instanceof KeyBinding binding && !hasChildren()) {
      markOnlyThisClosed();
      return binding;
    }
    return null;
  }

  /** The key at the lease's own iova. */
  int rkey() {
    if (atIova == null) {
      keep(rebased(REASON, 0, length(), access(), iova()), AT_IOVA);
    }
    return ((TrackedGrant) requireNonNull(atIova)).rkey();
  }

  @Override
  protected void closing() {
    if (atRandom instanceof KeyBinding binding) {
      binding.beginRevoke();
    }
  }

  @Override
  protected void deallocate() {
    if (atRandom instanceof KeyBinding binding) {
      long nanos = context().hca().revokeKey(binding);
      atRandom = null;
      if (remote != null) {
        context().hca().counters().keysRevoked.add(nanos);
      }
    }
    kept = null;
  }

  @Override
  public String toString() {
    return "the lease on %s bytes at 0x%x%s"
        .formatted(length(), iova(), holdsKey() ? ", with a peer's key" : "");
  }

  private RemoteKey awaitBind() {
    KeyBinding failed = null;
    String failure = null;
    enter();
    try {
      if (atRandom instanceof KeyBinding binding) {
        failure = binding.await();
        if (failure == null) {
          publish(binding);
        } else {
          failed = binding;
        }
      }
    } finally {
      exit();
    }
    if (failed != null) {
      replace(failed, requireNonNull(failure));
    }
    return requireNonNull(remoteIfMade());
  }

  private void publish(KeyBinding bound) {
    RemoteKey key = RemoteKey.of(bound.iova(), length(), bound.value(), access());
    if (REMOTE.compareAndSet(this, (RemoteKey) null, key)) {
      context().hca().counters().keysMade.add(bound.bindNanos());
    }
  }

  private void replace(KeyBinding failed, String failure) {
    TrackedGrant created = createWhole(REASON, failure).await();
    if (!created.takeOver(
        failed, () -> AT_RANDOM.compareAndSet(this, (Object) failed, (Object) created))) {
      created.close();
    }
  }

  // Of two threads that each make the key, one closes its own.
  private void keep(TrackedGrant made, VarHandle place) {
    Object earlier = (Object) place.compareAndExchange(this, (Object) null, (Object) made);
    if (earlier != null && !earlier.equals(made)) {
      made.close();
    }
  }
}
