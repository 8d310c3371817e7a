package io.mkey4j.ksm;

import io.mkey4j.ksm.internal.observe.Fallback;
import io.mkey4j.verbs.ConnectionStats;
import io.mkey4j.verbs.RdmaException;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;

/** A domain's figures at one moment, with its caches' and its GPU bridges'. Immutable. */
public interface DomainStats {
  /** How often something was done, and the wall-clock time of it all. */
  interface Timing {
    /** How often. */
    long count();

    /** For how long. */
    Duration time();

    /**
     * The longest of late: of the last minute or two, if the statistics are read at least each
     * minute.
     */
    Duration max();
  }

  /** Every name that {@link #fallbacks} can have. */
  static List<String> fallbackNames() {
    return Stream.of(Fallback.values()).map(Fallback::toString).toList();
  }

  /**
   * The whole pages of its pinned memory regions, in bytes and added up; overlaps count each time.
   */
  long pinnedBytes();

  /** What it shares with the process's other domains. */
  Budget budget();

  /** Its memory regions. */
  long regions();

  /** Its indirect keys, without placeholders. */
  long keys();

  /** How many ranges it has registered so far. */
  long registrations();

  /** How many registrations and keys the device or the kernel has refused, or were cancelled. */
  Map<RdmaException.Reason, Long> failures();

  /**
   * How often it has taken each slower or weaker way, by name: {@code created_key}, {@code
   * own_region}, {@code own_address}, {@code copied_file}, {@code no_hugetlb}, {@code
   * unfinished_trial} or {@code other_plan}. The log gives the causes. Later releases may add
   * names.
   */
  Map<String, Long> fallbacks();

  /** The wall-clock time that its successful registrations have spent in a phase. */
  Duration time(Phase phase);

  /** The wall-clock time that it has spent releasing them. */
  Duration releaseTime();

  /** Every registration, whole, with those that failed. */
  Timing registering();

  /** Adding arenas to pools. */
  Timing growing();

  /** Getting the windows of files that callers have waited for. */
  Timing fileMisses();

  /** Making the keys of leases and grants. Those that shared a wait each count all of it. */
  Timing keysMade();

  /** Revoking them. */
  Timing keysRevoked();

  /** Its open scopes. */
  long scopes();

  /** How many scopes their deadline has ended. */
  long expiredScopes();

  /** Its caches by name: {@code host}, {@code files}, and {@code gpu} while a bridge is open. */
  Map<String, CacheStats> caches();

  /** Its open pools. */
  List<PoolStats> pools();

  /** The connections on its protection domain. */
  ConnectionStats connections();
}
