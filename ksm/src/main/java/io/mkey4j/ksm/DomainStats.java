package io.mkey4j.ksm;

import io.mkey4j.verbs.RdmaException;
import java.time.Duration;
import java.util.Map;

/** A domain's figures at one moment, with its caches' and its GPU bridges'. Immutable. */
public interface DomainStats {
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
   * own_region}, {@code own_address} or {@code copied_file}. The log gives the causes. Later
   * releases may add names.
   */
  Map<String, Long> fallbacks();

  /** The wall-clock time that its successful registrations have spent in a phase. */
  Duration time(Phase phase);

  /** The wall-clock time that it has spent releasing them. */
  Duration releaseTime();
}
