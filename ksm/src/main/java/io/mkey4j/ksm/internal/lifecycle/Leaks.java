package io.mkey4j.ksm.internal.lifecycle;

import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Reports what the application dropped without closing, and keeps the memory under it alive. */
public final class Leaks {
  private static final Logger LOG = LoggerFactory.getLogger("io.mkey4j.leaks");

  // Memory must outlive the card's use of it, even if the application drops the domain too.
  private static final Set<Object> KEPT = ConcurrentHashMap.newKeySet();

  private Leaks() {}

  /** The current stack, if sites are recorded. */
  public static @Nullable Throwable site(boolean recorded) {
    return recorded ? new Throwable("where it was made") : null;
  }

  public static void report(Object what, Object owner, @Nullable Throwable site) {
    LOG.warn(
        "{} was dropped without being closed, and stays pinned until {} closes{}",
        what,
        owner,
        site == null ? "; set log.leak_sites to see where it was made" : "",
        site);
  }

  /** Keeps an object reachable until {@link #forget}. It must be equal only to itself. */
  public static void keep(Object holder) {
    KEPT.add(holder);
  }

  public static void forget(Object holder) {
    KEPT.remove(holder);
  }
}
