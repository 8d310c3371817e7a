package io.mkey4j.stress;

import io.mkey4j.ksm.BufferPool;
import io.mkey4j.ksm.DomainStats;
import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.ksm.RegistrationCache;
import io.mkey4j.ksm.Settings;
import io.mkey4j.testkit.Mapping;
import io.mkey4j.testkit.Rig;
import io.mkey4j.verbs.Access;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Queue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.ConcurrentSkipListMap;
import java.util.concurrent.ThreadFactory;
import java.util.concurrent.atomic.LongAdder;

/**
 * Random operations from many threads on the stand-in, with injected failures. Every live key must
 * read its own bytes, and the process must end with what it began with. The argument is the number
 * of operations; it needs Java 21 or later for its virtual threads.
 */
public final class Soak {
  private static final int PLATFORM_THREADS = 8;
  private static final int VIRTUAL_THREADS = 4;
  private static final int WARM_UP = 40_000;

  private Soak() {}

  public static void main(String[] args) throws Exception {
    int operations = Integer.parseInt(args[0]);
    // The JVM's own threads, code and arenas settle first.
    round(WARM_UP, 0);
    Footprint before = Footprint.measure();
    Map<String, LongAdder> counts = round(operations, 1000);
    Footprint after = Footprint.measure();
    System.out.printf("operations: %s%nbefore: %s%nafter:  %s%n", counts, before, after);
    after.checkAgainst(before);
    for (String needed :
        List.of("refused", "cancelled", "checked", "take", "file", "listener threw", "timed out")) {
      if (!counts.containsKey(needed)) {
        throw new AssertionError("nothing was " + needed);
      }
    }
  }

  private static Map<String, LongAdder> round(int operations, long seed) throws Exception {
    Object builder = Thread.class.getMethod("ofVirtual").invoke(null);
    ThreadFactory virtual =
        (ThreadFactory)
            Class.forName("java.lang.Thread$Builder").getMethod("factory").invoke(builder);
    Settings settings =
        Settings.defaults()
            .with("ksm.threads", "3")
            .with("ksm.prefault_threshold", "128k")
            .with("ksm.threshold", "192k")
            .with("ksm.chunk_size", "64k")
            .with("cache.max_regions", "48")
            .with("files.max_bytes", "1m")
            .with("pool.max_bytes", "64m");
    Map<String, LongAdder> counts = new ConcurrentSkipListMap<>();
    // Closing the rig fails on any region or key that is left, and on any violation or warning.
    try (Rig rig = Rig.open();
        Mapping shared = Mapping.anonymous(SoakUser.SHARED_SIZE);
        KeyDomain domain = KeyDomain.on(rig.pd(), settings)) {
      shared.fillRandom(seed);
      Path file =
          Files.write(Files.createTempFile("soak", ".data"), shared.get(0, SoakUser.SHARED_SIZE));
      BufferPool pool = domain.pool(Access.REMOTE_READ_WRITE);
      Queue<SoakUser.Held> handedOver = new ConcurrentLinkedQueue<>();
      try (RegistrationCache.Attachment attached =
          domain.cache().attach(shared.address(), shared.length() / 2, Access.LOCAL_READ)) {
        int users = PLATFORM_THREADS + VIRTUAL_THREADS;
        List<CompletableFuture<Void>> running = new ArrayList<>();
        for (int i = 0; i < users; i++) {
          SoakUser user =
              new SoakUser(rig, domain, shared, pool, file, handedOver, counts, seed + i);
          ThreadFactory threads = i < PLATFORM_THREADS ? Thread::new : virtual;
          running.add(
              CompletableFuture.runAsync(
                  () -> user.run((operations + users - 1) / users),
                  task -> threads.newThread(task).start()));
        }
        CompletableFuture.allOf(running.toArray(CompletableFuture<?>[]::new)).join();
        handedOver.forEach(SoakUser.Held::close);
      }
      pool.trim();
      domain.files().flush();
      Files.delete(file);
      // Before the domain closes, which would hide a leak.
      DomainStats stats = domain.stats();
      if (stats.regions() != 0 || stats.keys() != 0 || stats.pinnedBytes() != 0) {
        throw new AssertionError("still open: " + domain.dump());
      }
    }
    return counts;
  }
}
