package io.mkey4j.ksm;

import static java.util.Objects.requireNonNull;

import io.mkey4j.ksm.internal.domain.Domain;
import io.mkey4j.ksm.internal.lifecycle.SingleFlight;
import io.mkey4j.verbs.ProtectionDomain;
import io.mkey4j.verbs.internal.ibv.VerbsPd;
import io.mkey4j.verbs.internal.seam.Pd;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicBoolean;

/**
 * One user's share of the one key domain on a borrowed protection domain. DiSNI gives all endpoints
 * of a device the same one, and a domain for each would pin and cache everything many times. Safe
 * across threads.
 */
public final class SharedDomain implements AutoCloseable {
  private static final Map<Object, Domain> OPEN = new ConcurrentHashMap<>();
  private static final SingleFlight<Object> OPENING = new SingleFlight<>(OPEN);

  private final Domain domain;
  private final AtomicBoolean closed = new AtomicBoolean();

  private SharedDomain(Domain domain) {
    this.domain = domain;
  }

  /**
   * Shares the domain on the same {@code struct ibv_pd}, or opens it as {@link KeyDomain#on} does.
   *
   * @param settings ignored if the domain is already open
   */
  public static SharedDomain on(ProtectionDomain protectionDomain, Settings settings) {
    requireNonNull(settings, "settings");
    Object identity =
        Pd.of(protectionDomain) instanceof VerbsPd verbs ? verbs.ibvPd() : protectionDomain;
    return new SharedDomain(
        OPENING.get(
            identity,
            () -> {
              Domain open = OPEN.get(identity);
              return open != null && open.tryRetain() ? open : null;
            },
            () -> {
              Domain opened = Domain.borrowing(Pd.of(protectionDomain), settings);
              opened.retain(1);
              opened.closeWhenUnreferenced();
              OPEN.put(identity, opened);
              opened.whenDeallocated(() -> OPEN.remove(identity, opened));
              return opened;
            }));
  }

  /**
   * The domain. Do not close it.
   *
   * @throws IllegalStateException if this share is closed
   */
  public KeyDomain domain() {
    if (closed.get()) {
      throw new IllegalStateException("this share of " + domain + " is closed");
    }
    return domain;
  }

  /** Gives up the share. The last one closes the domain. Idempotent. */
  @Override
  public void close() {
    if (closed.compareAndSet(false, true)) {
      domain.release();
    }
    if (!domain.isOpen()) {
      domain.close();
    }
  }
}
