package io.mkey4j.ksm;

import io.mkey4j.ksm.internal.probe.FeatureProbe;
import io.mkey4j.ksm.internal.probe.Version;
import io.mkey4j.ksm.internal.settings.SettingValues;
import io.mkey4j.verbs.RdmaException;
import java.util.List;
import java.util.Optional;
import java.util.OptionalLong;

/**
 * What this build of mkey4j has, and what of that works in this process. Immutable.
 *
 * <p>It is for calling, not implementing: releases add methods. The simulator is the test double.
 */
public interface Features {
  /** The library's version, such as {@code 0.4.0}. */
  static String version() {
    return Version.read();
  }

  /**
   * Every feature's name, built in or not: {@code verbs, mlx5, ksm, disni, cuda, hip, ze}. Later
   * releases may add names.
   */
  static List<String> names() {
    return FeatureProbe.NAMES;
  }

  /** The names of the features that are built in. This loads no native library. */
  static List<String> builtIn() {
    return FeatureProbe.builtIn();
  }

  /**
   * Tries every feature under these settings. It loads native libraries, which stay loaded, and
   * opens and closes each RDMA device and GPU driver. Whatever fails becomes a {@link
   * Feature#reason}, never an exception. The simulator counts only if {@code verbs.device} names
   * it.
   */
  static Features probe(Settings settings) {
    return FeatureProbe.take(SettingValues.of(settings));
  }

  /** One result for each of {@link #names}, in that order. */
  List<Feature> all();

  /**
   * The result for one feature.
   *
   * @throws IllegalArgumentException if the name is not one of {@link #names}
   */
  Feature get(String name);

  /**
   * Demands that features are usable.
   *
   * @throws RdmaException with {@code UNAVAILABLE} and the reason for each one that is not
   * @throws IllegalArgumentException if a name is not one of {@link #names}
   */
  void require(String... names);

  /** The RDMA devices. */
  Probe rdma();

  /**
   * The process's limit on locked memory in bytes, {@code Long.MAX_VALUE} if it is unlimited; empty
   * if it cannot be read.
   */
  OptionalLong memlockLimit();

  /** What the process may still pin and map; empty if JNA does not work. */
  Optional<Budget> budget();

  /** Whether {@code CAP_IPC_LOCK} lifts that limit. */
  boolean memlockLifted();

  /**
   * The kernel's mode for transparent huge pages: {@code always}, {@code madvise} or {@code never};
   * empty if the kernel does not tell.
   */
  Optional<String> hugePageMode();

  /**
   * Why {@code cache.policy=watched} would act as {@code known} here; empty if it works. Each call
   * runs a short trial, which leaves nothing behind.
   */
  Optional<String> watchObstacle();
}
