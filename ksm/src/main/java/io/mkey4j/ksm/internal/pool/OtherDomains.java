package io.mkey4j.ksm.internal.pool;

import io.mkey4j.ksm.internal.key.TrackedRegistration;
import io.mkey4j.ksm.internal.lifecycle.Callbacks;
import io.mkey4j.ksm.internal.lifecycle.Monitors;
import io.mkey4j.verbs.Access;
import java.util.HashSet;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import org.jspecify.annotations.Nullable;

/** One arena's registrations on other domains. The monitor is never held while one is made. */
final class OtherDomains {
  private final TrackedRegistration arena;
  private final Map<ArenaHost, TrackedRegistration> made = new ConcurrentHashMap<>();
  private final Set<ArenaHost> making = new HashSet<>();

  OtherDomains(TrackedRegistration arena) {
    this.arena = arena;
  }

  /**
   * Registers the arena if it is not yet. The caller keeps a buffer of it, so that no eviction
   * closes it meanwhile.
   */
  TrackedRegistration on(ArenaHost host, Access access) {
    TrackedRegistration known = open(host);
    if (known != null) {
      return known;
    }
    boolean first;
    synchronized (this) {
      // A listener may be running on behalf of the very thread that registers it.
      Monitors.await(this, () -> !making.contains(host) || Callbacks.inside());
      known = open(host);
      if (known != null) {
        return known;
      }
      first = making.add(host);
    }
    try {
      TrackedRegistration added = arena.whileOpen(() -> host.registerToo(arena, access));
      // Tenants come and go.
      made.values().removeIf(each -> !each.isOpen());
      made.put(host, added);
      return added;
    } finally {
      synchronized (this) {
        if (first) {
          making.remove(host);
        }
        notifyAll();
      }
    }
  }

  private @Nullable TrackedRegistration open(ArenaHost host) {
    TrackedRegistration known = made.get(host);
    return known != null && known.isOpen() ? known : null;
  }
}
