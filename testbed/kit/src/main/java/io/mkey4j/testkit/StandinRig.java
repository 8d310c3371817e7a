package io.mkey4j.testkit;

import io.mkey4j.mlx5.internal.devx.Mlx5;
import io.mkey4j.verbs.internal.seam.Pd;
import io.mkey4j.verbs.internal.seam.Peer;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;

/** The real bindings over the stand-in. Its counters are the process's: use one rig at a time. */
final class StandinRig extends Rig {
  private static final String PREFIX = "STANDIN_";

  private final long regions = Standin.count("standin_live_mrs");
  private final long keys = Standin.count("standin_live_keys");
  private final long created = Standin.count("standin_mrs_created");
  private final long createdKeys = Standin.count("standin_keys_created");
  private final long violations = Standin.count("standin_violations");
  private final long warnings = Standin.count("standin_warnings");
  private final Map<String, Long> originals = new ConcurrentHashMap<>();

  StandinRig() {
    super("standin");
  }

  @Override
  public boolean hasKsm() {
    return hasDevx() && Standin.get("STANDIN_NO_KSM") == 0;
  }

  @Override
  public long liveRegions() {
    return Standin.count("standin_live_mrs") - regions;
  }

  @Override
  public long liveKeys() {
    return Standin.count("standin_live_keys") - keys;
  }

  @Override
  public long regionsCreated() {
    return Standin.count("standin_mrs_created") - created;
  }

  @Override
  public long keysCreated() {
    return Standin.count("standin_keys_created") - createdKeys;
  }

  @Override
  public void set(String standinSwitch, long value) {
    String name = standinSwitch.startsWith(PREFIX) ? standinSwitch : PREFIX + standinSwitch;
    originals.computeIfAbsent(name, Standin::get);
    Standin.set(name, value);
  }

  @Override
  Pd openPd() {
    return Mlx5.open("mlx5_0", hasDevx());
  }

  @Override
  Peer openPeer(Pd target) {
    return new StandinPeer();
  }

  @Override
  List<String> complaints() {
    long newViolations = Standin.count("standin_violations") - violations;
    long newWarnings = Standin.count("standin_warnings") - warnings;
    return newViolations + newWarnings == 0
        ? List.of()
        : List.of(
            "%s violations and %s warnings: see standard error"
                .formatted(newViolations, newWarnings));
  }

  @Override
  void restore() {
    originals.forEach(Standin::set);
  }

  private static boolean hasDevx() {
    return Standin.get("STANDIN_NO_DEVX") == 0;
  }
}
