package io.mkey4j.ksm.internal.files;

import io.mkey4j.ksm.internal.entries.Entries;
import io.mkey4j.ksm.internal.key.KeyContext;
import io.mkey4j.ksm.internal.observe.Fallback;
import io.mkey4j.ksm.internal.pin.FileMapper;
import io.mkey4j.ksm.internal.pin.PinnedRange;
import io.mkey4j.ksm.internal.spi.RegistrationSpec;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.internal.os.LibcAbi;
import io.mkey4j.verbs.internal.os.Memlock;
import io.mkey4j.verbs.internal.os.OpenFile;
import io.mkey4j.verbs.internal.seam.Pd;
import io.mkey4j.verbs.internal.seam.Reclaimers;
import io.mkey4j.verbs.internal.seam.Shortage;
import io.mkey4j.verbs.internal.util.Span;
import io.mkey4j.verbs.internal.util.Teardown;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** Maps and pins windows. It is called with no lock held. */
final class WindowMaker {
  private final Entries cache;
  private final KeyContext context;
  private final FileMapper mapper;
  private final long maxBytes;
  private final boolean immutable;

  WindowMaker(
      Entries cache, KeyContext context, FileMapper mapper, long maxBytes, boolean immutable) {
    this.cache = cache;
    this.context = context;
    this.mapper = mapper;
    this.maxBytes = maxBytes;
    this.immutable = immutable;
  }

  /** The most that the windows can hold, with half of each of the process's limits left over. */
  long limit() {
    return Math.min(maxBytes, context.registrar().capacity() / 2);
  }

  /** A window of {@code wanted}, or of {@code least} if that has holes or is refused. */
  Window make(OpenFile open, ServedFile file, Span wanted, Span least, boolean inOrder) {
    Span span = withoutHoles(open, wanted, least, inOrder);
    if (span.length() > least.length()) {
      try {
        return make(open, file, span);
      } catch (RdmaException tooMuch) {
        // The block's own pages may fit, or else give the error to report.
      }
    }
    return make(open, file, least);
  }

  // Pinning a hole fills it on tmpfs, and takes memory anywhere.
  static Span withoutHoles(OpenFile open, Span wanted, Span least, boolean inOrder) {
    if (wanted.length() == least.length() || open.nextHole(wanted.start) >= wanted.end) {
      return wanted;
    }
    long hole = open.nextHole(least.start);
    boolean readsHoles = inOrder && hole < least.end;
    return new Span(
        least.start, readsHoles ? wanted.end : Math.max(least.end, Math.min(wanted.end, hole)));
  }

  /** A window of exactly this span. */
  Window make(OpenFile open, ServedFile file, Span span) {
    keepSlack(span.length());
    Freshness freshness =
        immutable
            ? null
            : new Freshness(open, span, context.hca().pd().faultsPages(), span.length() <= limit());
    try {
      return pin(open, file, span, freshness);
    } catch (Throwable e) {
      if (freshness != null) {
        freshness.close();
      }
      throw e;
    }
  }

  private Window pin(OpenFile open, ServedFile file, Span span, @Nullable Freshness freshness) {
    return mapper.map(
        open,
        span.start,
        span.length(),
        (mapping, pages, whyCopied) -> {
          if (whyCopied != null) {
            context.hca().fellBack(Fallback.COPIED_FILE, whyCopied);
          }
          // Pinning for writing copies every page now, so that no later fault changes the mapping.
          Access access =
              context
                  .beneath(Access.REMOTE_READ)
                  .plus(whyCopied == null ? Access.LOCAL_READ : Access.LOCAL_WRITE);
          RegistrationSpec spec =
              RegistrationSpec.of(mapping.address(), span.length(), access)
                  .withReason("map:" + file.path.getFileName())
                  .withoutHugePageAdvice();
          PinnedRange pinned =
              context
                  .registrar()
                  .register(
                      context
                          .task(List.of(context.domain()), spec)
                          .of(pages)
                          .expecting(whyCopied == null ? LibcAbi.EFAULT : 0))
                  .pinned();
          try {
            return new Window(
                cache,
                context,
                file,
                span,
                whyCopied != null,
                freshness,
                pinned,
                () -> {
                  context.registrar().release(pinned);
                  mapping.close();
                  if (freshness != null) {
                    freshness.close();
                  }
                });
          } catch (Throwable e) {
            Teardown.undo(e, () -> context.registrar().abandon(pinned, () -> {}));
            throw e;
          }
        });
  }

  // Idle files must not take all of a limit, since the application's own queues and memory evict
  // nothing.
  private void keepSlack(long bytes) {
    Pd pd = context.hca().pd();
    Memlock memlock = pd.memlock();
    long excess = memlock.pinned() + bytes - memlock.limit() / 4 * 3;
    if (memlock.applies() && excess > 0) {
      Reclaimers.relieve(Shortage.MEMLOCK, excess, pd);
    }
    context.registrar().keepSlack(bytes);
  }
}
