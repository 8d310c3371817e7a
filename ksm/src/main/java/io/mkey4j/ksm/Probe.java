package io.mkey4j.ksm;

import io.mkey4j.verbs.Connection;
import java.net.InetAddress;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.OptionalInt;

/**
 * What {@link KeyDomain#probe} found. Immutable.
 *
 * <p>It is for calling, not implementing: releases add methods. The simulator is the test double.
 */
public interface Probe {
  /** One port of a device. */
  interface Port {
    /** From 1. */
    int number();

    /** Whether its link is up. */
    boolean active();

    /** Its RoCE GIDs as IP addresses, or those of its IPoIB interfaces. */
    List<InetAddress> addresses();

    /** Why a {@link Connection} cannot be opened on it; empty if a trial one could. */
    Optional<String> connectObstacle();
  }

  /** One device that libibverbs lists. */
  interface Device {
    /** The name to give {@link KeyDomain#open(String)}. */
    String name();

    /** Whether it opened and gave a protection domain. */
    boolean usable();

    /** What it can do, or why it cannot be used and the remedy. */
    String explain();

    /** The numbers of its ports whose link is up. It makes keys even with none. */
    List<Integer> activePorts();

    /** Every port; none unless it is usable. */
    List<Port> ports();

    /** The NUMA node that it is attached to, if the kernel knows one. */
    OptionalInt numaNode();

    /** The firmware's version; empty unless the device is usable. */
    String firmware();

    /** Whether a trial KSM key worked. */
    boolean ksm();

    /** Whether it can make keys of this kind; false unless the device is usable. */
    boolean supports(KeyKind kind);

    /** The capability that it lacks for this kind; empty if it {@link #supports} it. */
    Optional<String> missingCapability(KeyKind kind);

    /**
     * Its limits by name; none unless it is usable. They are {@code max_mr_size} and {@code
     * max_mr}, and with KSM {@code ksm_max_entries}, {@code ksm_max_depth}, {@code
     * ksm_min_entry_size} and {@code symmetric_slots}. Sizes are in bytes. Later releases may add
     * names.
     */
    Map<String, Long> limits();
  }

  /** Whether {@link KeyDomain#open()} would find a device that makes keys, and whose link is up. */
  boolean usable();

  /**
   * Whether that device also has reliable connections, which EFA, iWARP and a port with no GID
   * lack. If not, fall back to TCP, unless your queue pairs are of another kind.
   */
  boolean connects();

  /** The findings for a person: each obstacle with its remedy. */
  String explain();

  /** Every device, usable or not. */
  List<Device> devices();
}
