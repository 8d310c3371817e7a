package io.mkey4j.ksm.internal.watch;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.ksm.internal.cache.RegionCache;
import io.mkey4j.ksm.internal.entries.Deferred;
import io.mkey4j.ksm.internal.pin.Watcher;
import io.mkey4j.verbs.internal.os.PageEvents;
import io.mkey4j.verbs.internal.os.Pagemap;
import io.mkey4j.verbs.internal.os.Userfaultfd;
import io.mkey4j.verbs.internal.util.Threads;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * The one watcher of the process, which is never closed.
 *
 * <p>A change to watched memory is always in one of three places: counted by the kernel, from
 * before its address can be reused until after its event is read; counted by the reader, from
 * before that read until the caches have heard of it; or applied. A hit looks at them in that
 * order.
 */
public final class MemoryWatcher implements Watcher {
  private static final Logger LOG = LoggerFactory.getLogger(KeyDomain.class);
  private static final int ATTEMPTS = 16;
  private static final int IDLE_MILLIS = 100;
  private static final WatcherStart START = new WatcherStart(WatchProbe::obstacle);

  private final Userfaultfd kernel;
  private final PageEvents events;
  private final WatchedRanges ranges;
  private final List<RegionCache> caches = new CopyOnWriteArrayList<>();

  @GuardedBy("this")
  private @Nullable Thread drainer;

  MemoryWatcher(Userfaultfd kernel, PageEvents events, Pagemap pagemap) {
    this.kernel = kernel;
    this.events = events;
    this.ranges = new WatchedRanges(kernel, pagemap);
  }

  /** Null if this process cannot watch memory now. The next call tries again. */
  public static @Nullable MemoryWatcher instance() {
    return START.watcher();
  }

  /** Tells the cache of every change from now on. */
  public synchronized void subscribe(RegionCache cache) {
    if (drainer == null) {
      Thread thread = Threads.daemon("mkey4j-watch", this::drainWhileWanted);
      thread.start();
      drainer = thread;
    }
    caches.add(cache);
  }

  public synchronized void unsubscribe(RegionCache cache) {
    caches.remove(cache);
  }

  @Override
  @SuppressWarnings("ThreadPriorityCheck") // The reader may need this very processor.
  public boolean settle() {
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
      if (!kernel.isQuiet()) {
        Thread.yield();
      } else if (events.isDrained()) {
        return true;
      } else {
        drain();
      }
    }
    return false;
  }

  @Override
  public boolean isSettled() {
    return kernel.isQuiet() && events.isDrained();
  }

  @Override
  public @Nullable Watch watch(long start, long end) {
    return ranges.watch(start, end);
  }

  // Safety does not need this thread: it unpins freed memory when nobody is sending.
  private void drainWhileWanted() {
    do {
      events.await(IDLE_MILLIS);
      try {
        drain();
      } catch (Throwable e) {
        LOG.warn("freed memory could not be released", e);
      }
    } while (!retireIfUnwanted());
  }

  private synchronized boolean retireIfUnwanted() {
    drainer = caches.isEmpty() ? null : drainer;
    return caches.isEmpty();
  }

  private void drain() {
    try (Deferred after = new Deferred()) {
      events.drain(
          new PageEvents.Listener() {
            @Override
            public void gone(long start, long end) {
              caches.forEach(cache -> cache.pagesGone(start, end, after));
            }

            @Override
            public void arrived(long start, long end) {
              ranges.unregisterUncovered(start, end);
            }
          });
    }
  }
}
