package io.mkey4j.ksm.internal.files;

import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.ksm.internal.entries.Deferred;
import io.mkey4j.ksm.internal.entries.Entries;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.internal.os.FileVersion;
import io.mkey4j.verbs.internal.os.OpenFile;
import io.mkey4j.verbs.internal.util.Ranges;
import io.mkey4j.verbs.internal.util.Span;
import io.mkey4j.verbs.internal.util.Text;
import java.io.UncheckedIOException;
import java.util.concurrent.CompletableFuture;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Covers a span of a file with windows, on a thread that nobody waits for. It goes in steps, so
 * that the first serve early and it can be stopped.
 */
final class ReadAhead implements Runnable {
  private static final Logger LOG = LoggerFactory.getLogger(KeyDomain.class);
  private static final long STEP = 32 << 20;

  private final Entries entries;
  private final ServedFiles files;
  private final WindowMaker maker;
  private final ServedFile file;
  private final Span span;
  private final long step;
  private final CompletableFuture<@Nullable Void> ended = new CompletableFuture<>();
  private volatile boolean stopped;

  /** It counts as one of the file's loads, from now on. It needs the cache's lock. */
  ReadAhead(
      Entries entries,
      ServedFiles files,
      WindowMaker maker,
      ServedFile file,
      Span span,
      long blockLength) {
    this.entries = entries;
    this.files = files;
    this.maker = maker;
    this.file = file;
    this.span = span;
    // A block across two windows needs a third.
    this.step = Ranges.roundUp(Math.max(STEP, WindowSizing.FACTOR * blockLength), STEP);
    file.readAhead = this;
    file.loads++;
  }

  /** Waits for the window under way, after which there is none. */
  void stop() {
    stopped = true;
    ended.join();
  }

  @Override
  public void run() {
    try {
      entries.owner.<@Nullable Void>whileOpen(
          () -> {
            cover();
            return null;
          });
    } catch (RdmaException | UncheckedIOException | IllegalStateException e) {
      LOG.debug("reading ahead in {} has stopped", Text.oneLine(file.path), e);
    } finally {
      end();
    }
  }

  void end() {
    synchronized (entries) {
      file.readAhead = null;
      file.loads--;
      files.removeIfUnused(file);
    }
    ended.complete(null);
  }

  private void cover() {
    try (OpenFile open = new OpenFile(file.path)) {
      for (long at = span.start; at < span.end && !stopped; at += step) {
        Span next = new Span(at, Math.min(span.end, at + step));
        FileVersion version = open.version();
        boolean covered;
        synchronized (entries) {
          if (!files.isCurrent(file) || !file.continuesAs(version)) {
            return;
          }
          covered = file.coveredFrom(at) >= next.end;
        }
        if (!covered) {
          try (Deferred after = new Deferred()) {
            Consumer<Window> retain = made -> made.node.retain(1);
            Window window = maker.make(open, file, next);
            // A closing domain would take our reference for a lease, and warn of it.
            if (!entries.owner.isOpen()) {
              window.node.close();
              return;
            }
            files.insert(window, retain, after);
            if (entries.release(window, after)) {
              window.node.startClose();
            }
          }
        }
      }
    }
  }
}
