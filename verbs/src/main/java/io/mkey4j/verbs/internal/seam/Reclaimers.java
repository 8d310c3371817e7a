package io.mkey4j.verbs.internal.seam;

import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Predicate;

/** Every {@link Reclaimer} of the process, whichever domain it belongs to. */
public final class Reclaimers {
  /**
   * How often a call makes room before its refusal stands. The last time, all that is idle goes.
   */
  public static final int ROUNDS = 16;

  private static final Set<Reclaimer> ALL = ConcurrentHashMap.newKeySet();

  private Reclaimers() {}

  public static void add(Reclaimer reclaimer) {
    ALL.add(reclaimer);
  }

  public static void remove(Reclaimer reclaimer) {
    ALL.remove(reclaimer);
  }

  /** Makes room under a limit of the process, and says whether anything was released. */
  public static boolean relieve(Shortage shortage, long amount) {
    return relieve(shortage, amount, any -> true);
  }

  /** The same after {@code refused} ran short of keys or locked memory. */
  public static boolean relieve(Shortage shortage, long amount, Pd refused) {
    return relieve(shortage, amount, other -> refused.competesWith(other, shortage));
  }

  // Whoever has most gives way first, so that one domain's idle entries cannot starve another.
  private static boolean relieve(Shortage shortage, long amount, Predicate<Pd> helps) {
    List<Map.Entry<Reclaimer, Long>> ranked = new ArrayList<>();
    for (Reclaimer each : ALL) {
      if (helps.test(each.pd())) {
        ranked.add(Map.entry(each, each.reclaimable(shortage)));
      }
    }
    ranked.sort(Map.Entry.<Reclaimer, Long>comparingByValue().reversed());
    boolean relieved = false;
    for (int i = 0; i < ranked.size() && (!relieved || amount == Long.MAX_VALUE); i++) {
      relieved |= ranked.get(i).getKey().relieve(shortage, amount);
    }
    return relieved;
  }
}
