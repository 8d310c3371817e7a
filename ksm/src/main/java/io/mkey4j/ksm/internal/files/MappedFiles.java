package io.mkey4j.ksm.internal.files;

import static java.util.Objects.requireNonNull;

import io.mkey4j.ksm.CacheEvent;
import io.mkey4j.ksm.CacheEvent.Kind;
import io.mkey4j.ksm.CacheStats;
import io.mkey4j.ksm.FileCache;
import io.mkey4j.ksm.Lease;
import io.mkey4j.ksm.internal.cache.DeferredActions;
import io.mkey4j.ksm.internal.cache.Entries;
import io.mkey4j.ksm.internal.cache.Entry;
import io.mkey4j.ksm.internal.cache.SendQueues;
import io.mkey4j.ksm.internal.key.KeyContext;
import io.mkey4j.ksm.internal.lease.BackedLease;
import io.mkey4j.ksm.internal.lease.Backing;
import io.mkey4j.ksm.internal.lease.EmptyBacking;
import io.mkey4j.ksm.internal.lifecycle.Callbacks;
import io.mkey4j.ksm.internal.lifecycle.Leaks;
import io.mkey4j.ksm.internal.lifecycle.Monitors;
import io.mkey4j.ksm.internal.pin.FileMapper;
import io.mkey4j.ksm.internal.settings.CoreSettings;
import io.mkey4j.ksm.internal.settings.SettingValues;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.internal.os.FileVersion;
import io.mkey4j.verbs.internal.os.OpenFile;
import io.mkey4j.verbs.internal.seam.Reclaimer;
import io.mkey4j.verbs.internal.util.Span;
import io.mkey4j.verbs.internal.util.Teardown;
import io.mkey4j.verbs.internal.util.Text;
import java.io.UncheckedIOException;
import java.nio.file.Path;
import java.util.List;
import java.util.function.Consumer;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;

/**
 * The one implementation of {@link FileCache}: {@link Entries} that are windows of files. Each call
 * looks at the file, so that nobody has to say when it changes. A window's version is that of the
 * descriptor which was mapped.
 */
public final class MappedFiles implements FileCache {
  private static final int FILES_PER_SWEEP = 2048;

  private final KeyContext context;
  private final ServedFiles files = new ServedFiles();
  private final Entries entries;
  private final WindowMaker maker;
  private final Runnable whenAdded;
  private final boolean immutable;
  private final boolean readWhole;

  /** {@code whenAdded} runs before each new window. */
  public MappedFiles(
      KeyContext context, FileMapper mapper, SettingValues settings, Runnable whenAdded) {
    long maxBytes = settings.get(CoreSettings.FILES_MAX_BYTES);
    this.context = context;
    this.entries =
        new Entries(
            "files",
            context.domain(),
            () -> context,
            files,
            Integer.MAX_VALUE,
            maxBytes,
            1,
            new SendQueues());
    this.maker = new WindowMaker(context, mapper, maxBytes);
    this.whenAdded = whenAdded;
    this.immutable = settings.get(CoreSettings.FILES_IMMUTABLE);
    this.readWhole = settings.get(CoreSettings.FILES_READ_WHOLE);
  }

  @Override
  public Lease acquire(Path file, long offset, long length) {
    Path path = requireNonNull(file, "file").toAbsolutePath();
    return context
        .domain()
        .whileOpen(
            () -> lease(new Block(path, offset, length, Leaks.site(context.recordsLeakSites()))));
  }

  @Override
  public void invalidate(Path file) {
    Path path = requireNonNull(file, "file").toAbsolutePath();
    entries.changeAndAwait(
        entry -> ((Window) entry).file.path.equals(path),
        after -> files.forget(files.get(path), Kind.INVALIDATE, after));
  }

  @Override
  public void flush() {
    entries.flush();
  }

  /**
   * Drops the windows of some files that have been deleted or replaced. Repeated, it gets to every
   * file.
   */
  public void sweep() {
    List<ServedFile> turn;
    synchronized (entries.lock) {
      turn = files.nextInTurn(FILES_PER_SWEEP);
    }
    for (ServedFile file : turn) {
      try {
        if (FileVersion.of(file.path).equals(file.version)) {
          continue;
        }
      } catch (UncheckedIOException gone) {
        // As stale as one that has changed.
      }
      quietly(after -> files.forget(file, Kind.STALE, after));
    }
  }

  public Reclaimer reclaimer() {
    return entries;
  }

  /** Releases every window, leased or not. The domain must be closed to new work. */
  public void close() {
    entries.close();
  }

  @Override
  public CacheStats stats() {
    return entries.stats(0);
  }

  @Override
  public void addListener(Consumer<CacheEvent> listener) {
    entries.events.addListener(listener);
  }

  @Override
  public void removeListener(Consumer<CacheEvent> listener) {
    entries.events.removeListener(listener);
  }

  private Lease lease(Block block) {
    FileVersion version;
    try {
      version = FileVersion.of(block.path);
    } catch (UncheckedIOException gone) {
      quietly(after -> files.forget(files.get(block.path), Kind.STALE, after));
      throw gone;
    }
    admit(block, version);
    if (block.length == 0) {
      return block.on(new EmptyBacking(context, context.domain(), Access.REMOTE_READ), 0);
    }
    Lease hit = hit(block, version);
    return hit != null ? hit : miss(block);
  }

  /** Forgets every other version of the file, and checks that this one holds the block. */
  private void admit(Block block, FileVersion version) {
    quietly(
        after -> {
          ServedFile known = files.get(block.path);
          files.forget(
              known == null || known.version.equals(version) ? null : known, Kind.STALE, after);
        });
    if (block.length < 0 || block.offset < 0 || block.offset > version.size() - block.length) {
      throw new IllegalArgumentException(
          "offset %s and length %s are outside the %s bytes of %s"
              .formatted(block.offset, block.length, version.size(), Text.oneLine(block.path)));
    }
  }

  private @Nullable Lease hit(Block block, FileVersion version) {
    Window window;
    Backing held;
    synchronized (entries.lock) {
      ServedFile file = files.get(block.path);
      if (file == null || !file.version.equals(version)) {
        return null;
      }
      // A listener may be running on behalf of the very thread that maps it.
      Monitors.await(
          entries.lock,
          () ->
              Callbacks.inside()
                  || block.windowIn(file) != null
                  || file.loading.stream()
                      .noneMatch(span -> span.contains(block.offset, block.length)));
      window = block.windowIn(file);
      if (window == null) {
        return null;
      }
      held = entries.hit(window, block.site);
    }
    try {
      if (immutable || maker.isFresh(window, block.offset, block.length)) {
        synchronized (entries.lock) {
          window.file.sizing.serve(block.offset, block.length);
        }
        entries.events.event(Kind.HIT, block.offset, block.length);
        return block.on(held, window.addressOf(block.offset));
      }
      quietly(
          after -> {
            if (!window.isRetired()) {
              after.retire(window, Kind.STALE, null);
            }
          });
    } catch (Throwable e) {
      Teardown.undo(e, () -> held.giveBack(Backing.NO_TICKET, block.length));
      throw e;
    }
    held.giveBack(Backing.NO_TICKET, block.length);
    return null;
  }

  private Lease miss(Block block) {
    try (OpenFile open = new OpenFile(block.path)) {
      FileVersion version = open.version();
      admit(block, version);
      long limit = maker.limit();
      Load load;
      synchronized (entries.lock) {
        load = plan(block, version, limit);
      }
      // Another thread has begun a window meanwhile.
      Lease shared = load == null ? hit(block, version) : null;
      return shared != null ? shared : load == null ? miss(block) : load(block, open, load);
    }
  }

  private @Nullable Load plan(Block block, FileVersion version, long limit) {
    ServedFile file = files.get(block.path);
    if (file == null || !file.version.equals(version)) {
      boolean small = version.size() <= Math.min(WindowSizing.SMALL_FILE, entries.room());
      boolean first = file == null;
      file =
          new ServedFile(block.path, version, new WindowSizing(version.size(), readWhole || small));
      // Otherwise the file is changing under two threads, and this window serves one lease.
      if (first) {
        files.put(file);
      }
    } else if (!block.retried
        && !Callbacks.inside()
        && (block.windowIn(file) != null
            || file.loading.stream().anyMatch(span -> span.contains(block.offset, block.length)))) {
      block.retried = true;
      return null;
    }
    try {
      file.sizing.serve(block.offset, block.length);
      Load load =
          new Load(
              file, file.sizing.choose(block.offset, block.length, limit), file.sizing.isInOrder());
      file.loading.add(load.span);
      return load;
    } finally {
      files.removeIfUnused(file);
    }
  }

  private Lease load(Block block, OpenFile open, Load load) {
    ServedFile file = load.file;
    DeferredActions after = null;
    Backing held = null;
    try {
      after = entries.deferredActions();
      Function<Entry, List<? extends Entry>> contained =
          newer ->
              file.windows.overlapping(newer.start, newer.end).stream()
                  .filter(old -> newer.contains(old.start, old.length()))
                  .toList();
      entries.events.event(Kind.MISS, block.offset, block.length);
      whenAdded.run();
      if (!immutable) {
        file.version.awaitNextTick();
      }
      Window window =
          maker.make(
              open, file, load.span, file.sizing.pages(block.offset, block.length), load.inOrder);
      synchronized (entries.lock) {
        held = entries.insert(window, block.site, files.isCurrent(file) ? contained : null, after);
      }
      return block.on(held, window.addressOf(block.offset));
    } catch (Throwable e) {
      Backing made = held;
      if (made != null) {
        Teardown.undo(e, () -> made.giveBack(Backing.NO_TICKET, block.length));
      }
      throw e;
    } finally {
      synchronized (entries.lock) {
        file.loading.remove(load.span);
        files.removeIfUnused(file);
        entries.lock.notifyAll();
      }
      if (after != null) {
        after.runQuietly();
      }
    }
  }

  // A release that is refused here is not this caller's failure, and is tried again.
  private void quietly(Consumer<DeferredActions> underLock) {
    DeferredActions after = entries.deferredActions();
    try {
      synchronized (entries.lock) {
        underLock.accept(after);
      }
    } finally {
      after.runQuietly();
    }
  }

  private record Load(ServedFile file, Span span, boolean inOrder) {}

  /** One call's request. */
  private static final class Block {
    final Path path;
    final long offset;
    final long length;
    final @Nullable Throwable site;
    boolean retried;

    Block(Path path, long offset, long length, @Nullable Throwable site) {
      this.path = path;
      this.offset = offset;
      this.length = length;
      this.site = site;
    }

    @Nullable Window windowIn(ServedFile file) {
      Window window = file.windows.farthestAt(offset);
      return window != null && window.contains(offset, length) ? window : null;
    }

    Lease on(Backing backing, long address) {
      return new BackedLease(backing, Backing.NO_TICKET, address, length, Access.REMOTE_READ, null);
    }
  }
}
