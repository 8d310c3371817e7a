package io.mkey4j.ksm.internal.cache;

import io.mkey4j.ksm.CacheEvent.Kind;
import io.mkey4j.ksm.RegistrationCache.Attachment;
import io.mkey4j.ksm.internal.cache.Entry.Retention;
import io.mkey4j.ksm.internal.lifecycle.Leaks;
import io.mkey4j.ksm.internal.lifecycle.Resource;
import io.mkey4j.ksm.internal.pin.PinnedRange;
import io.mkey4j.verbs.internal.util.Span;
import io.mkey4j.verbs.internal.util.SpanTree;
import io.mkey4j.verbs.internal.util.Teardown;
import java.nio.ByteBuffer;
import java.util.function.Predicate;
import org.jspecify.annotations.Nullable;

/** The ranges of a cache that are known to keep their pages. */
final class Attachments {
  /** Takes what is cached of a range out of the index. It is called under the cache's lock. */
  interface Forgetter {
    void forget(long from, long to, Kind kind, Predicate<Retention> chosen, DeferredActions after);
  }

  private final Entries entries;
  private final Forgetter cache;
  private final SpanTree<Attached> open = new SpanTree<>();

  Attachments(Entries entries, Forgetter cache) {
    this.entries = entries;
    this.cache = cache;
  }

  /** {@code warm} runs once the range is attached. */
  Attachment attach(long address, long length, @Nullable ByteBuffer buffer, Runnable warm) {
    Attached attached = new Attached(address, address + length, null, buffer);
    try {
      // Known memory is to hit with no system call.
      entries.change(
          after -> {
            entries.domain.checkOpen();
            attached.begin();
            cache.forget(
                address, address + length, Kind.INVALIDATE, Retention.WATCHED::equals, after);
          });
      warm.run();
      return attached;
    } catch (Throwable e) {
      Teardown.undo(e, attached::close);
      throw e;
    }
  }

  Attachment lend(PinnedRange pinned, Resource owner) {
    Entry entry = new Entry(pinned, Retention.LENT, () -> {});
    entry.owner = owner;
    Attached attached = new Attached(entry.start, entry.end, entry, null);
    DeferredActions after = entries.deferredActions();
    try {
      synchronized (entries.lock) {
        attached.begin();
        // Whatever is cached here is from memory that was freed without a word.
        cache.forget(entry.start, entry.end, Kind.STALE, any -> true, after);
        entries.table.publish(entry);
      }
      return attached;
    } catch (Throwable e) {
      Teardown.undo(e, attached::close);
      throw e;
    } finally {
      after.runQuietly();
    }
  }

  /** The attachment that holds a range, if any. It needs the lock. */
  @Nullable Span around(long address, long length) {
    Span lasting = open.farthestAt(address);
    return lasting != null && lasting.contains(address, length) ? lasting : null;
  }

  /** Lets go of every buffer, once their keys have gone. */
  void endAll() {
    synchronized (entries.lock) {
      for (Attached attached : open.all()) {
        attached.end();
        Leaks.forget(attached);
      }
    }
  }

  private final class Attached extends Span implements Attachment {
    private final @Nullable Entry lent;
    private @Nullable ByteBuffer buffer;
    private boolean isOpen;

    Attached(long start, long end, @Nullable Entry lent, @Nullable ByteBuffer buffer) {
      super(start, end);
      this.lent = lent;
      this.buffer = buffer;
    }

    void begin() {
      isOpen = true;
      open.add(this);
      if (buffer != null) {
        Leaks.keep(this);
      }
    }

    void end() {
      isOpen = false;
      open.remove(this);
    }

    @Override
    public void close() {
      entries.changeAndAwait(
          entry -> entry.overlaps(start, end),
          after -> {
            if (!isOpen) {
              return;
            }
            end();
            cache.forget(
                start, end, Kind.INVALIDATE, retention -> retention != Retention.LENT, after);
            if (lent != null) {
              if (!lent.retired) {
                after.retire(lent, Kind.INVALIDATE, null);
              }
              after.release(lent);
            }
          });
      Leaks.forget(this);
      buffer = null;
    }
  }
}
