package io.mkey4j.ksm.internal.cache;

import static java.util.Objects.requireNonNull;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.mkey4j.ksm.CacheEvent.Kind;
import io.mkey4j.ksm.RegistrationCache.Attachment;
import io.mkey4j.ksm.internal.cache.RegisteredEntry.Retention;
import io.mkey4j.ksm.internal.entries.Deferred;
import io.mkey4j.ksm.internal.entries.Entries;
import io.mkey4j.ksm.internal.lifecycle.Leaks;
import io.mkey4j.ksm.internal.lifecycle.Node;
import io.mkey4j.verbs.internal.util.Span;
import io.mkey4j.verbs.internal.util.SpanTree;
import io.mkey4j.verbs.internal.util.Teardown;
import java.nio.ByteBuffer;
import java.util.Comparator;
import java.util.List;
import java.util.function.Predicate;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/** The ranges of a cache that are known to keep their pages: by a promise, or as owned memory. */
final class Attachments {
  private final Entries entries;
  private final RegionCache cache;

  @GuardedBy("entries")
  private final SpanTree<Attached> promises = new SpanTree<>();

  @GuardedBy("entries")
  private final SpanTree<Attached> owned = new SpanTree<>();

  Attachments(Entries entries, RegionCache cache) {
    this.entries = entries;
    this.cache = cache;
  }

  /** {@code warm} runs once the range is attached. */
  Attachment attach(long address, long length, @Nullable ByteBuffer buffer, Runnable warm) {
    Attached attached = new Attached(address, length, null, buffer);
    try {
      // Known memory is to hit with no system call.
      attached.begin(entries.owner, Kind.INVALIDATE, Retention.WATCHED::equals);
      warm.run();
      return attached;
    } catch (Throwable e) {
      Teardown.undo(e, attached::close);
      throw e;
    }
  }

  /** Makes whatever is cached within a range close with its owner. If this throws, close that. */
  void own(long address, long length, Node owner) {
    // Whatever is cached here is from memory that was freed without a word.
    new Attached(address, length, owner, null).begin(owner, Kind.STALE, any -> true);
  }

  /** The attachment that holds a range, if any: the innermost owned memory, or else the widest. */
  @Nullable Span around(long address, long length) {
    synchronized (entries) {
      Span promised = promises.farthestAt(address);
      return owning(address, length)
          .<Span>map(each -> each)
          .min(Comparator.comparingLong(Span::length))
          .orElse(promised != null && promised.contains(address, length) ? promised : null);
    }
  }

  /** The owners of the memory that holds a range. */
  List<Node> ownersOf(long address, long length) {
    return owning(address, length).map(each -> requireNonNull(each.owner)).toList();
  }

  private Stream<Attached> owning(long address, long length) {
    synchronized (entries) {
      return owned.overlapping(address, address + 1).stream()
          .filter(each -> each.contains(address, length));
    }
  }

  private final class Attached extends Span implements Attachment {
    private final @Nullable Node owner;
    private final End node = new End();
    private volatile @Nullable ByteBuffer buffer;

    @GuardedBy("entries")
    private boolean listed;

    Attached(long address, long length, @Nullable Node owner, @Nullable ByteBuffer buffer) {
      super(address, address + length);
      this.owner = owner;
      this.buffer = buffer;
    }

    void begin(Node parent, Kind kind, Predicate<Retention> outdated) {
      node.enter();
      try (Deferred after = new Deferred()) {
        node.dependOn(parent);
        if (buffer != null) {
          Leaks.keep(this);
        }
        synchronized (entries) {
          (owner == null ? promises : owned).add(this);
          listed = true;
          cache.forget(start, end, kind, outdated, after);
        }
      } finally {
        node.exit();
      }
    }

    @Override
    public void close() {
      entries.changeAndAwait(entry -> entry.overlaps(start, end), this::unlist);
      node.close();
      dropBuffer();
    }

    private void unlist(Deferred after) {
      synchronized (entries) {
        if (listed) {
          listed = false;
          (owner == null ? promises : owned).remove(this);
          if (entries.owner.isOpen()) {
            cache.forget(
                start, end, Kind.INVALIDATE, retention -> retention != Retention.BORROWED, after);
          }
        }
      }
    }

    private void dropBuffer() {
      Leaks.forget(this);
      buffer = null;
    }

    /** Ends the attachment with its parent. */
    private final class End extends Node {
      @Override
      public boolean isVisible() {
        return false;
      }

      @Override
      protected void deallocate() {
        try (Deferred after = new Deferred()) {
          unlist(after);
        }
        if (buffer != null && !entries.owner.isOpen()) {
          // Its keys have yet to go.
          entries.owner.whenDeallocated(Attached.this::dropBuffer);
        }
      }

      @Override
      public String toString() {
        return "the attachment of %s bytes at 0x%x".formatted(length(), start);
      }
    }
  }
}
