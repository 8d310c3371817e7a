package io.mkey4j.ksm.internal.entries;

import io.mkey4j.ksm.internal.lifecycle.Janitor;
import io.mkey4j.ksm.internal.lifecycle.Node;
import io.mkey4j.ksm.internal.spi.Footprint;
import io.mkey4j.verbs.internal.seam.Shortage;
import io.mkey4j.verbs.internal.util.Span;
import org.jspecify.annotations.Nullable;

/**
 * Something cached, which spans what its cache looks up by. Its users hold references on its node.
 * The monitor of its {@link Entries} guards those, and every field that is not final.
 */
public abstract class Entry extends Span {
  public final Node node = new EntryNode();
  public final Entries cache;

  /** Out of the index for good: it takes no new user, and closes with its last. */
  boolean retired;

  boolean freed;

  /** What it keeps alive of a device's memory, if that counts. It is set before the insertion. */
  public @Nullable Footprint footprint;

  /** Where it counts as idle, if it does. */
  @Nullable IdleShare share;

  /** Hit since eviction last looked. */
  protected boolean used;

  boolean queued;
  @Nullable Entry older;
  @Nullable Entry newer;

  protected Entry(Entries cache, long start, long end) {
    super(start, end);
    this.cache = cache;
  }

  /** Releases what it holds. If it throws, it is called again later. */
  protected abstract void free();

  /** What it counts against the limit on bytes. */
  protected abstract long bytes();

  /** False if it only shows what something else holds, and so counts against no limit. */
  protected boolean isOwned() {
    return true;
  }

  /** Whether it is kept while it has no user. */
  protected boolean isEvictable() {
    return true;
  }

  /** How much of a shortage its release would relieve. It does not change while it is published. */
  protected long weight(Shortage shortage) {
    return 0;
  }

  /** Ends the hits that take no lock, so that the references count every user. */
  protected void countUsers() {}

  /** Whether it was hit since the last call. */
  protected boolean takeUsed() {
    boolean was = used;
    used = false;
    return was;
  }

  final void leaveShare() {
    if (share != null) {
      share.remove(this);
      share = null;
    }
  }

  private final class EntryNode extends Node {
    @Override
    public boolean isVisible() {
      return false;
    }

    @Override
    public @Nullable Janitor janitor() {
      return cache.owner.janitor();
    }

    @Override
    protected void closing() {
      cache.closing(Entry.this);
    }

    @Override
    protected void deallocate() {
      free();
      cache.freed(Entry.this);
    }

    @Override
    public String toString() {
      return Entry.this.toString();
    }
  }
}
