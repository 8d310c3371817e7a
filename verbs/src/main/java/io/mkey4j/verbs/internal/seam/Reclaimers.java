package io.mkey4j.verbs.internal.seam;

import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicLong;
import org.jspecify.annotations.Nullable;

/** Every {@link Reclaimer} of the process, whichever domain it belongs to. */
public final class Reclaimers {
  /**
   * How often a call makes room before its refusal stands. The last time, all that is idle goes.
   */
  private static final int ROUNDS = 16;

  private static final Set<Reclaimer> ALL = ConcurrentHashMap.newKeySet();
  private static final AtomicLong RELEASES = new AtomicLong();

  /** One call's attempts to make room. It is made before the first. */
  public static final class Rounds {
    private final @Nullable Pd refused;
    private long releasesBefore = RELEASES.get();
    private int round;

    /** {@code refused} is what runs short of keys or locked memory; null for the whole process. */
    public Rounds(@Nullable Pd refused) {
      this.refused = refused;
    }

    /** How often room has been asked for. */
    public int count() {
      return round;
    }

    /**
     * Says whether another attempt is worthwhile: something idle has gone since the last one began,
     * whichever thread released it.
     */
    public boolean makeRoom(Shortage shortage, long amount) {
      if (++round > ROUNDS) {
        return false;
      }
      boolean relieved = relieve(shortage, round < ROUNDS ? amount : Long.MAX_VALUE, refused);
      long before = releasesBefore;
      releasesBefore = RELEASES.get();
      return relieved || releasesBefore != before;
    }
  }

  private Reclaimers() {}

  public static void add(Reclaimer reclaimer) {
    ALL.add(reclaimer);
  }

  public static void remove(Reclaimer reclaimer) {
    ALL.remove(reclaimer);
  }

  /** Comes when a reclaimer has released something, before it stops showing that as under way. */
  public static void released() {
    RELEASES.incrementAndGet();
  }

  /**
   * Makes room once, and says whether anything was released. Whoever has most gives way first, so
   * that one domain's idle entries cannot starve another.
   *
   * @param refused as for {@link Rounds}
   */
  public static boolean relieve(Shortage shortage, long amount, @Nullable Pd refused) {
    List<Map.Entry<Reclaimer, Long>> ranked = new ArrayList<>();
    for (Reclaimer each : ALL) {
      if (refused == null || refused.competesWith(each.pd(), shortage)) {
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
