package io.mkey4j.ksm.internal.files;

import static java.util.Objects.requireNonNull;

import io.mkey4j.ksm.CacheEvent;
import io.mkey4j.ksm.CacheEvent.Cause;
import io.mkey4j.ksm.CacheEvent.Kind;
import io.mkey4j.ksm.CacheStats;
import io.mkey4j.ksm.FileCache;
import io.mkey4j.ksm.Lease;
import io.mkey4j.ksm.OwnedMemory;
import io.mkey4j.ksm.internal.device.Reclaimer;
import io.mkey4j.ksm.internal.files.WindowTable.Changes;
import io.mkey4j.ksm.internal.key.KeyContext;
import io.mkey4j.ksm.internal.lease.BackedLease;
import io.mkey4j.ksm.internal.lease.Backing;
import io.mkey4j.ksm.internal.lease.EmptyBacking;
import io.mkey4j.ksm.internal.lease.MemoryBacking;
import io.mkey4j.ksm.internal.lifecycle.Callbacks;
import io.mkey4j.ksm.internal.lifecycle.Leaks;
import io.mkey4j.ksm.internal.lifecycle.Monitors;
import io.mkey4j.ksm.internal.lifecycle.Reaper;
import io.mkey4j.ksm.internal.lifecycle.Resource;
import io.mkey4j.ksm.internal.observe.CacheEvents;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.internal.os.Libc;
import io.mkey4j.verbs.internal.os.LibcAbi;
import io.mkey4j.verbs.internal.os.Memlock;
import io.mkey4j.verbs.internal.util.Ranges;
import io.mkey4j.verbs.internal.util.Teardown;
import io.mkey4j.verbs.internal.util.Text;
import java.io.UncheckedIOException;
import java.nio.file.Path;
import java.util.List;
import java.util.function.Consumer;
import java.util.function.Function;
import java.util.function.Predicate;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * The one implementation of {@link FileCache}. Each call looks at the file, so that nobody has to
 * say when it changes. One lock guards the table, and is not held while a window is mapped or
 * released.
 */
public final class MappedFiles extends Resource implements FileCache, Reclaimer {
  /** Maps part of a file for remote reads. The result closes with {@code owner}. */
  public interface Mapper {
    OwnedMemory map(Resource owner, Path file, long offset, long length);
  }

  // Each window is a mapping, of which Linux allows a process 65,530 unless told otherwise.
  private static final int MAX_WINDOWS = 16_384;
  private static final int WINDOWS_IN_BUDGET = 4;
  private static final long MAX_WINDOW_SIZE = 1L << 30;
  private static final int ATTEMPTS = 3;

  private final KeyContext context;
  private final Mapper mapper;
  private final long maxBytes;
  private final CacheEvents events = new CacheEvents("files");
  private final Object lock = new Object();
  private final WindowTable table = new WindowTable(events);

  // What the device and the memlock limit are known to allow.
  private volatile long budget = -1;

  public MappedFiles(KeyContext context, long maxBytes, Mapper mapper) {
    this.context = context;
    this.maxBytes = maxBytes;
    this.mapper = mapper;
  }

  @Override
  public Lease acquire(Path file, long offset, long length) {
    Path name = file.toAbsolutePath();
    return whileOpen(
        () -> {
          for (int attempt = 1; ; attempt++) {
            FileVersion version = versionOf(name);
            if (length < 0 || offset < 0 || offset > version.size() - length) {
              change(changes -> table.find(name, version, 0, 0, changes));
              throw new IllegalArgumentException(
                  "offset %s and length %s are outside the %s bytes of %s"
                      .formatted(offset, length, version.size(), Text.oneLine(file)));
            }
            try {
              return length == 0
                  ? new BackedLease(
                      new EmptyBacking(context, this, Access.REMOTE_READ),
                      Backing.NO_TICKET,
                      0,
                      0,
                      Access.REMOTE_READ,
                      null)
                  : lease(name, version, offset, length);
            } catch (RdmaException | IllegalArgumentException e) {
              // The file may have shrunk under the window, and still hold the block.
              if (attempt == ATTEMPTS || versionOf(name).equals(version)) {
                throw e;
              }
            }
          }
        });
  }

  @Override
  public void invalidate(Path file) {
    Path name = file.toAbsolutePath();
    forget(() -> List.of(name), name::equals, Kind.INVALIDATE, null);
  }

  @Override
  public void flush() {
    forget(table::files, any -> true, Kind.EVICT, Cause.FLUSH);
  }

  @Override
  public boolean relieve(long bytes) {
    return change(
        changes -> {
          table.evictBeyond(table.bytes() - bytes, MAX_WINDOWS, Cause.PRESSURE, changes);
          return !changes.released().isEmpty();
        });
  }

  @Override
  public CacheStats stats() {
    synchronized (lock) {
      return isOpen() ? events.stats(0, table.count(), table.bytes()) : events.stats(0, 0, 0);
    }
  }

  @Override
  public void addListener(Consumer<CacheEvent> listener) {
    events.addListener(listener);
  }

  @Override
  public void removeListener(Consumer<CacheEvent> listener) {
    events.removeListener(listener);
  }

  // Its windows depend on it, and have been released.
  @Override
  protected void release() {
    synchronized (lock) {
      table.files().forEach(file -> table.retire(file, Kind.EVICT, null, new Changes()));
      table.releasing().forEach(table::released);
    }
  }

  @Override
  public String toString() {
    return "the file cache of " + context.domain();
  }

  private FileVersion versionOf(Path file) {
    try {
      return FileVersion.of(file);
    } catch (UncheckedIOException gone) {
      Teardown.undo(gone, () -> forget(() -> List.of(file), file::equals, Kind.STALE, null));
      throw gone;
    }
  }

  private Lease lease(Path file, FileVersion version, long offset, long length) {
    while (true) {
      Window wanted = plan(file, version, offset, length);
      Window window = change(changes -> claim(wanted, offset, length, changes));
      try {
        if (window.equals(wanted)) {
          load(window, offset, length);
        } else if (awaitLoaded(window)) {
          events.event(Kind.HIT, offset, length);
        } else {
          giveBack(window);
          continue;
        }

        Throwable site = Leaks.site(context.recordsLeakSites());
        OwnedMemory memory = requireNonNull(window.memory);
        return new BackedLease(
            new WindowUse(window, memory, () -> dropped(file, offset, length, site)),
            Backing.NO_TICKET,
            memory.address() + offset - window.start,
            length,
            Access.REMOTE_READ,
            null);
      } catch (Throwable e) {
        Teardown.undo(e, () -> giveBack(window));
        if (!(e instanceof RdmaException refusal
            && refusal.errno() == LibcAbi.ENOMEM
            && window.size() > length + 2L * Libc.pageSize())) {
          throw e;
        }
        budget = Math.min(budget, window.size() / 2);
      }
    }
  }

  /** The whole file if it fits the budget, and otherwise the aligned windows around the block. */
  private Window plan(Path file, FileVersion version, long offset, long length) {
    if (budget < 0) {
      Memlock memlock = context.hca().pd().memlock();
      budget = Math.min(maxBytes, memlock.applies() ? memlock.limit() / 2 : Long.MAX_VALUE);
    }
    if (version.size() <= budget) {
      return new Window(file, version, 0, version.size());
    }
    long size =
        Math.max(
            Libc.pageSize(),
            Long.highestOneBit(Math.min(budget / WINDOWS_IN_BUDGET, MAX_WINDOW_SIZE)));
    if (length + 2 * size > budget) {
      size = Libc.pageSize();
    }
    return new Window(
        file,
        version,
        Ranges.roundDown(offset, size),
        Math.min(version.size(), Ranges.roundUp(offset + length, size)));
  }

  /** Leases a window that holds the block, or else adds {@code wanted} and makes room for it. */
  private Window claim(Window wanted, long offset, long length, Changes changes) {
    Window found = table.find(wanted.file, wanted.version, offset, length, changes);
    // A listener may be running on behalf of the very thread that maps it.
    if (found != null && !(found.loading && Callbacks.inside())) {
      table.lease(found);
      return found;
    }
    table.evictBeyond(maxBytes - wanted.size(), MAX_WINDOWS - 1, Cause.MAX_BYTES, changes);
    table.add(wanted);
    return wanted;
  }

  private void load(Window window, long offset, long length) {
    OwnedMemory memory = null;
    try {
      events.event(Kind.MISS, offset, length);
      window.version.awaitNextTick();
      memory = mapper.map(this, window.file, window.start, window.size());
    } finally {
      synchronized (lock) {
        window.memory = memory;
        window.loading = false;
        if (memory == null) {
          table.remove(window);
        }
        lock.notifyAll();
      }
    }
    events.event(Kind.INSERT, window.start, window.size());
  }

  private boolean awaitLoaded(Window window) {
    synchronized (lock) {
      Monitors.await(lock, () -> !window.loading);
      return window.memory != null;
    }
  }

  private void giveBack(Window window) {
    change(
        changes -> {
          table.giveBack(window, changes);
          table.evictBeyond(maxBytes, MAX_WINDOWS, Cause.MAX_BYTES, changes);
          return window;
        });
  }

  private void dropped(Path file, long offset, long length, @Nullable Throwable site) {
    if (isOpen()) {
      Leaks.report(
          "a lease on %s bytes at offset %s of %s".formatted(length, offset, Text.oneLine(file)),
          context.domain(),
          site);
    }
  }

  private void forget(
      Supplier<List<Path>> files, Predicate<Path> among, Kind kind, @Nullable Cause cause) {
    List<Window> releasing =
        change(
            changes -> {
              files.get().forEach(file -> table.retire(file, kind, cause, changes));
              return table.releasing();
            });
    // A second close waits for the thread that began the first.
    releasing.stream().filter(window -> among.test(window.file)).forEach(this::release);
  }

  private <T extends @Nullable Object> T change(Function<Changes, T> underLock) {
    Changes changes = new Changes();

    try {
      synchronized (lock) {
        return underLock.apply(changes);
      }
    } finally {
      for (Window window : changes.released()) {
        try {
          release(window);
        } catch (Throwable e) {
          events.warn("a mapping could not be released", e);
        }
      }
      try {
        changes.reports().forEach(Runnable::run);
      } catch (Throwable e) {
        events.warn("an event could not be reported", e);
      }
    }
  }

  private void release(Window window) {
    try {
      if (window.memory != null) {
        window.memory.close();
      }
    } finally {
      synchronized (lock) {
        table.released(window);
      }
    }
  }

  /** One lease's use of a window. */
  private final class WindowUse extends MemoryBacking {
    private final Window window;
    private final Reaper.Watch leakWatch;

    WindowUse(Window window, OwnedMemory memory, Runnable whenDropped) {
      super(memory);
      this.window = window;
      this.leakWatch = Reaper.watch(this, whenDropped);
    }

    @Override
    public void giveBack(int ticket, long length) {
      leakWatch.cancel();
      MappedFiles.this.giveBack(window);
    }
  }
}
