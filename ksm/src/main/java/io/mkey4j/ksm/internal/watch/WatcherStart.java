package io.mkey4j.ksm.internal.watch;

import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.ksm.internal.observe.LogOnce;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.internal.os.Libc;
import io.mkey4j.verbs.internal.os.LibcAbi;
import io.mkey4j.verbs.internal.os.PageEvents;
import io.mkey4j.verbs.internal.os.Pagemap;
import io.mkey4j.verbs.internal.os.Userfaultfd;
import java.io.UncheckedIOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.locks.Lock;
import java.util.concurrent.locks.ReentrantLock;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Starts a watcher. Descriptors or threads may be short for a moment, so a failure is not final.
 */
final class WatcherStart {
  private static final Logger LOG = LoggerFactory.getLogger(KeyDomain.class);

  private final Supplier<Optional<String>> probe;
  private final Lock lock = new ReentrantLock();
  private final LogOnce logged = new LogOnce();
  // The reader's thread cannot be ended, so the next attempt goes on from what this one made.
  private @Nullable Userfaultfd kernel;
  private @Nullable PageEvents events;
  private @Nullable MemoryWatcher watcher;

  WatcherStart(Supplier<Optional<String>> probe) {
    this.probe = probe;
  }

  /** Null if it cannot be started now. */
  @Nullable MemoryWatcher watcher() {
    lock.lock();
    try {
      if (watcher == null) {
        probe
            .get()
            .or(this::start)
            .filter(logged::isNews)
            .ifPresent(
                obstacle ->
                    LOG.warn(
                        "cache.policy is watched, but acts as known, because memory cannot be"
                            + " watched here: {}",
                        obstacle));
      }
      return watcher;
    } finally {
      lock.unlock();
    }
  }

  private Optional<String> start() {
    try {
      if (kernel == null) {
        kernel = new Userfaultfd();
      }
      if (events == null) {
        events = new PageEvents(kernel);
      }
      if (!reportsChanges(kernel, events)) {
        return Optional.of("its reader did not pass on a trial event");
      }
      watcher = new MemoryWatcher(kernel, events, new Pagemap());
      return Optional.empty();
    } catch (RdmaException | UncheckedIOException | LinkageError | OutOfMemoryError e) {
      return Optional.of(String.valueOf(e.getMessage()));
    }
  }

  /** Sends several events, so that the reader goes round its loop. */
  private static boolean reportsChanges(Userfaultfd kernel, PageEvents events) {
    long page = Libc.mapAnonymous(Libc.pageSize());
    boolean reported = kernel.register(page, page + Libc.pageSize()) == 0;
    for (int round = 0; reported && round < 3; round++) {
      List<Long> heard = new ArrayList<>();
      Libc.madvise(page, Libc.pageSize(), LibcAbi.MADV_DONTNEED);
      events.drain((start, end) -> heard.add(start));
      reported = heard.contains(page);
    }
    kernel.unregister(page, page + Libc.pageSize());
    Libc.munmap(page, Libc.pageSize());
    return reported;
  }
}
