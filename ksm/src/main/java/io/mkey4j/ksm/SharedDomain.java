package io.mkey4j.ksm;

import static java.util.Objects.requireNonNull;

import io.mkey4j.verbs.ProtectionDomain;
import io.mkey4j.verbs.internal.ibv.VerbsPd;
import io.mkey4j.verbs.internal.seam.Pd;
import java.util.HashMap;
import java.util.Map;

/**
 * One user's share of the one key domain on a borrowed protection domain. DiSNI gives all endpoints
 * of a device the same one, and a domain for each would pin and cache everything many times. Safe
 * across threads.
 */
public final class SharedDomain implements AutoCloseable {
  private static final Map<Object, Users> OPEN = new HashMap<>();

  private static final class Users {
    final KeyDomain domain;
    int count;

    Users(KeyDomain domain) {
      this.domain = domain;
    }
  }

  private final Object identity;
  private final Users users;
  private boolean closed;

  private SharedDomain(Object identity, Users users) {
    this.identity = identity;
    this.users = users;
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
    synchronized (OPEN) {
      Users users =
          OPEN.computeIfAbsent(
              identity, unused -> new Users(KeyDomain.on(protectionDomain, settings)));
      SharedDomain share = new SharedDomain(identity, users);
      users.count++;
      return share;
    }
  }

  /**
   * The domain. Do not close it.
   *
   * @throws IllegalStateException if this share is closed
   */
  public KeyDomain domain() {
    synchronized (OPEN) {
      if (closed) {
        throw new IllegalStateException("this share of " + users.domain + " is closed");
      }
    }
    return users.domain;
  }

  /** Gives up the share. The last one closes the domain. Idempotent. */
  @Override
  public void close() {
    synchronized (OPEN) {
      users.count -= closed ? 0 : 1;
      closed = true;
      if (users.count > 0) {
        return;
      }
      OPEN.remove(identity, users);
    }
    users.domain.close();
  }
}
