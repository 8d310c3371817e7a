package io.mkey4j.ksm.internal.files;

import static java.util.Objects.requireNonNull;

import io.mkey4j.ksm.CacheEvent;
import io.mkey4j.ksm.CacheEvent.Kind;
import io.mkey4j.ksm.CacheStats;
import io.mkey4j.ksm.FileCache;
import io.mkey4j.ksm.Holder;
import io.mkey4j.ksm.Lease;
import io.mkey4j.ksm.internal.entries.Deferred;
import io.mkey4j.ksm.internal.entries.Entries;
import io.mkey4j.ksm.internal.key.KeyContext;
import io.mkey4j.ksm.internal.lease.BackedLease;
import io.mkey4j.ksm.internal.lease.Backing;
import io.mkey4j.ksm.internal.lease.EmptyBacking;
import io.mkey4j.ksm.internal.lifecycle.Leaks;
import io.mkey4j.ksm.internal.lifecycle.SingleFlight;
import io.mkey4j.ksm.internal.observe.Waits;
import io.mkey4j.ksm.internal.pin.FileMapper;
import io.mkey4j.ksm.internal.settings.CoreSettings;
import io.mkey4j.ksm.internal.settings.SettingValues;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.internal.os.FileVersion;
import io.mkey4j.verbs.internal.os.OpenFile;
import io.mkey4j.verbs.internal.seam.Pd;
import io.mkey4j.verbs.internal.util.Span;
import io.mkey4j.verbs.internal.util.Teardown;
import io.mkey4j.verbs.internal.util.Text;
import java.io.UncheckedIOException;
import java.nio.file.Path;
import java.util.List;
import java.util.LongSummaryStatistics;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.function.Consumer;
import java.util.function.Predicate;
import java.util.stream.Collectors;
import org.jspecify.annotations.Nullable;

/**
 * The one implementation of {@link FileCache}: {@link Entries} that are windows of files. Each call
 * looks at the file, so that nobody has to say when it changes.
 */
public final class MappedFiles implements FileCache {
  private static final int FILES_PER_SWEEP = 2048;

  private final KeyContext context;
  private final Entries entries;

  private final ServedFiles files;

  private final SingleFlight<Load> loads;
  private final WindowMaker maker;
  private final Runnable whenAdded;
  private final boolean immutable;
  private final boolean readWhole;

  /** {@code whenAdded} runs before each new window. */
  public MappedFiles(
      KeyContext context, FileMapper mapper, SettingValues settings, Runnable whenAdded) {
    long maxBytes = settings.get(CoreSettings.FILES_MAX_BYTES);
    this.context = context;
    this.files = new ServedFiles();
    this.entries =
        new Entries(
            "files",
            context.domain(),
            context.janitor().callbacks(),
            files,
            Integer.MAX_VALUE,
            maxBytes);
    this.loads = new SingleFlight<>(entries);

    this.whenAdded = whenAdded;
    this.immutable = settings.get(CoreSettings.FILES_IMMUTABLE);
    this.maker = new WindowMaker(entries, context, mapper, maxBytes, immutable);
    this.readWhole = settings.get(CoreSettings.FILES_READ_WHOLE);
  }

  @Override
  public Lease acquire(Path file, long offset, long length) {
    return acquire(block(file, offset, length));
  }

  @Override
  public CompletableFuture<Lease> acquireAsync(Path file, long offset, long length) {
    Block block = block(file, offset, length);
    return context.async().load(() -> acquire(block));
  }

  private Block block(Path file, long offset, long length) {
    Path path = requireNonNull(file, "file").toAbsolutePath();
    return new Block(path, offset, length, Leaks.site(context.recordsLeakSites()));
  }

  private Lease acquire(Block block) {
    try {
      return context.domain().whileOpen(() -> lease(block));
    } catch (Throwable e) {
      Teardown.undo(e, block::giveBack);
      throw e;
    }
  }

  @Override
  public void invalidate(Path file) {
    Path path = requireNonNull(file, "file").toAbsolutePath();
    ReadAhead ahead;
    synchronized (entries) {
      ServedFile known = files.get(path);
      ahead = known == null ? null : known.readAhead;
    }
    if (ahead != null) {
      ahead.stop();
    }
    entries.changeAndAwait(
        entry -> ((Window) entry).file.path.equals(path),
        after -> forget(path, any -> true, Kind.INVALIDATE, after));
  }

  @Override
  public void flush() {
    List<ReadAhead> ahead;
    synchronized (entries) {
      ahead = files.readingAhead();
    }
    ahead.forEach(ReadAhead::stop);
    entries.flush(any -> true);
  }

  /**
   * Drops the windows of some files that have been deleted or replaced. Repeated, it gets to every
   * file.
   */
  public void sweep() {
    List<ServedFile> turn;
    synchronized (entries) {
      turn = files.nextInTurn(FILES_PER_SWEEP);
    }
    for (ServedFile file : turn) {
      try {
        FileVersion version = FileVersion.of(file.path);
        forgetStale(file.path, known -> known.equals(file) && !known.continuesAs(version));
      } catch (UncheckedIOException gone) {
        forgetStale(file.path, file::equals);
      }
    }
  }

  /** Each file that has windows, with their bytes and number. */
  public List<Holder> holders() {
    Map<Path, LongSummaryStatistics> byFile =
        entries.published().stream()
            .map(Window.class::cast)
            .collect(
                Collectors.groupingBy(
                    window -> window.file.path,
                    Collectors.summarizingLong(window -> window.pinned.pageBytes())));
    return byFile.entrySet().stream()
        .map(
            file ->
                new Holder(
                    "file",
                    file.getKey().toString(),
                    file.getValue().getSum(),
                    file.getValue().getCount()))
        .toList();
  }

  /** Lets idle windows give way in the process's shortages. */
  public void giveWayOn(Pd pd) {
    entries.giveWayOn(pd);
  }

  @Override
  public CacheStats stats() {
    return entries.stats();
  }

  @Override
  public void addListener(Consumer<CacheEvent> listener) {
    entries.addListener(listener);
  }

  @Override
  public void removeListener(Consumer<CacheEvent> listener) {
    entries.removeListener(listener);
  }

  @Override
  public CompletableFuture<Void> whenDelivered() {
    return entries.whenDelivered();
  }

  private Lease lease(Block block) {
    FileVersion version;
    try {
      version = FileVersion.of(block.path);
    } catch (UncheckedIOException gone) {
      forgetStale(block.path, any -> true);
      throw gone;
    }
    admit(block, version);
    if (block.length == 0) {
      return block.on(new EmptyBacking(context, context.domain(), Access.REMOTE_READ), 0);
    }
    if (block.find(version) && block.isFresh(version)) {
      return block.lease();
    }
    try (Waits.Wait wait =
            context.hca().waits().begin(Waits.Kind.FILE_MISS, block.path, block.length);
        OpenFile open = new OpenFile(block.path);
        Deferred after = new Deferred()) {
      admit(block, open.version());
      // Another thread's window serves only if it is proved, and that is tried once.
      Miss shared = new Miss(block, open, true, after);
      if (!loads.get(shared) && !block.isFresh(open.version())) {
        loads.get(new Miss(block, open, false, after));
      }
      return block.lease();
    }
  }

  /** Forgets any other file that had the path, and checks that this one holds the block. */
  private void admit(Block block, FileVersion version) {
    forgetStale(block.path, known -> !known.continuesAs(version));
    if (block.length < 0 || block.offset < 0 || block.offset > version.size() - block.length) {
      throw new IllegalArgumentException(
          "offset %s and length %s are outside the %s bytes of %s"
              .formatted(block.offset, block.length, version.size(), Text.oneLine(block.path)));
    }
  }

  private void forgetStale(Path path, Predicate<ServedFile> stale) {
    try (Deferred after = new Deferred()) {
      forget(path, stale, Kind.STALE, after);
    }
  }

  private void forget(Path path, Predicate<ServedFile> chosen, Kind kind, Deferred after) {
    synchronized (entries) {
      ServedFile known = files.get(path);
      if (known != null && chosen.test(known)) {
        files.forget(known, kind, after);
      }
    }
  }

  /** The caller registers {@code span}, and the rest of {@code wanted} is read ahead. */
  private record Load(ServedFile file, Span span, Span wanted, boolean inOrder) {}

  /** One call's request, and the window that it has taken. */
  private final class Block {
    final Path path;
    final long offset;
    final long length;
    final @Nullable Throwable site;
    private @Nullable Window window;
    private @Nullable Backing held;

    Block(Path path, long offset, long length, @Nullable Throwable site) {
      this.path = path;
      this.offset = offset;
      this.length = length;
      this.site = site;
    }

    /** Takes a window that holds it, if there is one. */
    boolean find(FileVersion version) {
      synchronized (entries) {
        ServedFile file = files.get(path);
        Window found =
            file != null && file.continuesAs(version) ? file.windows.farthestAt(offset) : null;
        if (found == null || !found.contains(offset, length)) {
          return false;
        }
        take(found, true);
        return true;
      }
    }

    void take(Window taken, boolean hit) {
      held = taken.lease(hit, site);
      window = taken;
    }

    /** Proves the window that was found, and counts the hit; or else drops that window. */
    boolean isFresh(FileVersion now) {
      Window found = requireNonNull(window);
      if (found.freshness == null || found.freshness.proves(found, now, offset, length)) {
        synchronized (entries) {
          found.file.sizing.serve(offset, length);
        }
        entries.events.event(Kind.HIT, offset, length);
        return true;
      }
      try (Deferred after = new Deferred()) {
        entries.retire(found, Kind.STALE, null, after);
      }
      giveBack();
      return false;
    }

    /** A release that is refused here is not this caller's failure, and is tried again. */
    void giveBack() {
      Backing taken = held;
      held = null;
      try {
        if (taken != null) {
          taken.giveBack(Backing.NO_TICKET, length);
        }
      } catch (RdmaException refused) {
        // The janitor has logged it.
      }
    }

    Lease lease() {
      return on(requireNonNull(held), requireNonNull(window).addressOf(offset));
    }

    Lease on(Backing backing, long address) {
      return new BackedLease(backing, Backing.NO_TICKET, address, length, Access.REMOTE_READ, null);
    }
  }

  /** Gets a block its window, and says whether it has made that. */
  private final class Miss implements SingleFlight.Loader<Load, Boolean> {
    private final Block block;
    private final OpenFile open;
    private final boolean shares;
    private final Deferred after;
    private final FileVersion version;
    private final long limit = maker.limit();

    Miss(Block block, OpenFile open, boolean shares, Deferred after) {
      this.block = block;
      this.open = open;
      this.shares = shares;
      this.after = after;
      this.version = open.version();
    }

    @Override
    public @Nullable Boolean find() {
      return (shares && block.find(version)) ? Boolean.FALSE : null;
    }

    @Override
    public boolean isServedBy(Load other) {
      return shares
          && other.span.contains(block.offset, block.length)
          && other.file.path.equals(block.path)
          && other.file.continuesAs(version);
    }

    @Override
    public Load plan() {
      synchronized (entries) {
        ServedFile known = files.get(block.path);
        boolean small = version.size() <= Math.min(WindowSizing.SMALL_FILE, entries.room());
        ServedFile file =
            (known != null && known.continuesAs(version))
                ? known
                : new ServedFile(
                    block.path,
                    version,
                    immutable,
                    new WindowSizing(version.size(), readWhole || small));
        file.sizing.serve(block.offset, block.length);
        Span own = file.sizing.forCaller(block.offset, block.length, limit);
        Span wanted =
            file.readAhead != null ? own : file.sizing.choose(block.offset, block.length, limit);
        own = readWhole || wanted.length() <= WindowSizing.SMALL_FILE ? wanted : own;
        Load load = new Load(file, own, wanted, file.sizing.isInOrder());
        // With another file there, it is being replaced, and this window serves one lease.
        if (known == null) {
          files.put(file);
        }
        file.loads++;
        return load;
      }
    }

    @Override
    public Boolean load(Load load) {
      ServedFile file = load.file;
      try {
        entries.events.event(Kind.MISS, block.offset, block.length);
        whenAdded.run();
        Span least;
        synchronized (entries) {
          least = file.sizing.pages(block.offset, block.length);
        }
        Consumer<Window> take = window -> block.take(window, false);
        files.insert(maker.make(open, file, load.span, least, load.inOrder), take, after);
        if (load.wanted.length() > load.span.length()) {
          readAhead(file, WindowMaker.withoutHoles(open, load.wanted, least, load.inOrder));
        }
        return true;
      } finally {
        synchronized (entries) {
          file.loads--;
          files.removeIfUnused(file);
        }
      }
    }

    private void readAhead(ServedFile file, Span span) {
      ReadAhead ahead;
      synchronized (entries) {
        if (file.readAhead != null) {
          return;
        }
        ahead = new ReadAhead(entries, files, maker, file, span, block.length);
      }
      try {
        context.async().execute(ahead);
      } catch (Throwable e) {
        ahead.end();
        throw e;
      }
    }
  }
}
