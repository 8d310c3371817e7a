package io.mkey4j.ksm.internal.lifecycle;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.verbs.internal.util.Teardown;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import java.util.function.Consumer;
import java.util.function.Predicate;
import java.util.function.Supplier;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Something {@link Counted} that closes with any of its parents, and is deallocated before them.
 *
 * <p>Closing goes over the descendants twice. It first marks them, which queues the revocation of
 * each pooled key, so that all share one doorbell. It then deallocates those that nobody uses,
 * newest first; the others go when their last call exits. A node that is refused stays a child, so
 * its ancestors stay too.
 *
 * <p>Only {@link #close} waits, and it holds nothing meanwhile. None of this runs the application's
 * code. The monitor is held over no other call.
 */
public abstract class Node extends Counted {
  private static final Logger LOG = LoggerFactory.getLogger(KeyDomain.class);
  private static final long LONG_WAIT_SECONDS = 10;

  /** A child's place in the list of one parent, whose monitor guards the neighbours. */
  private static final class Link {
    final Node parent;
    final Node child;
    @Nullable Link nextOfChild;
    @Nullable Link newer;
    // It stays when this is unlinked, so that a walk can go on from here.
    volatile @Nullable Link older;

    Link(Node parent, Node child) {
      this.parent = parent;
      this.child = child;
    }
  }

  private record Action(Runnable run, @Nullable Action next) {}

  private volatile @Nullable Link newestChild;
  private volatile @Nullable Link parents;
  private volatile @Nullable Throwable refusal;
  private volatile boolean deallocated;

  @GuardedBy("this")
  private boolean unlinked;

  @GuardedBy("this")
  private @Nullable Action actions;

  /** Completed when this is deallocated, or it or a descendant is refused. */
  @GuardedBy("this")
  private @Nullable CompletableFuture<@Nullable Void> news;

  /**
   * Starts the end without waiting, before the children have gone. It is called any number of
   * times, even late, and at least once before {@link #deallocate}.
   */
  protected void closing() {}

  /** Whether a dump shows it, and its parent's close reports it as left open. */
  public boolean isVisible() {
    return true;
  }

  @Override
  public @Nullable Janitor janitor() {
    Link link = parents;
    return link == null ? null : link.parent.janitor();
  }

  /**
   * Makes this a child of one more parent.
   *
   * @throws IllegalStateException if the parent is closed. The caller then closes this; a parent
   *     that it has entered waits for that
   */
  public final void dependOn(Node parent) {
    if (!tryDependOn(parent)) {
      throw parent.closedFailure();
    }
  }

  /** The same, with false in place of the exception. */
  public final boolean tryDependOn(Node parent) {
    Link link = new Link(parent, this);
    if (!parent.link(link)) {
      return false;
    }
    boolean late;
    synchronized (this) {
      late = unlinked;
      if (!late) {
        link.nextOfChild = parents;
        parents = link;
      }
    }
    if (late) {
      parent.unlink(link);
      parent.tryDeallocate();
    }
    return parent.isOpen();
  }

  /** Runs a call that each of the nodes must outlast. */
  public static <T> T whileAllOpen(List<? extends Node> nodes, Supplier<T> call) {
    int entered = 0;
    try {
      for (; entered < nodes.size(); entered++) {
        nodes.get(entered).enter();
      }
      return call.get();
    } finally {
      while (entered > 0) {
        nodes.get(--entered).exit();
      }
    }
  }

  /** Runs a brief step of ours once this is deallocated, before {@link #close} returns. */
  public final void whenDeallocated(Runnable step) {
    synchronized (this) {
      if (!unlinked) {
        actions = new Action(step, actions);
        return;
      }
    }
    step.run();
  }

  public final boolean isDeallocated() {
    return deallocated;
  }

  /** Oldest first. */
  public final List<Node> children() {
    List<Node> children = new ArrayList<>();
    for (Link link = newestChild; link != null; link = link.older) {
      children.add(link.child);
    }
    Collections.reverse(children);
    return children;
  }

  /** This and its descendants. One with several parents may come more than once. */
  public final Stream<Node> subtree() {
    return Stream.concat(Stream.of(this), children().stream().flatMap(Node::subtree));
  }

  /** The visible nodes that are nearest below this, oldest first. */
  public final List<Node> visibleChildren() {
    return children().stream()
        .flatMap(child -> child.isVisible() ? Stream.of(child) : child.visibleChildren().stream())
        .toList();
  }

  public final boolean hasAncestor(Class<?> kind) {
    for (Link link = parents; link != null; link = link.nextOfChild) {
      if (kind.isInstance(link.parent) || link.parent.hasAncestor(kind)) {
        return true;
      }
    }
    return false;
  }

  /** Visits each ancestor, perhaps more than once. */
  public final void forEachAncestor(Consumer<Node> visitor) {
    for (Link link = parents; link != null; link = link.nextOfChild) {
      visitor.accept(link.parent);
      link.parent.forEachAncestor(visitor);
    }
  }

  @Override
  public final void markClosed() {
    super.markClosed();
    try {
      closing();
    } catch (Throwable e) {
      LOG.debug("{} could not start closing, which is repeated before its release", this, e);
    }
    for (Link link = newestChild; link != null; link = link.older) {
      link.child.markClosed();
    }
  }

  @Override
  public final void startClose() {
    markClosed();
    deallocateUnused();
  }

  /** Closes this and waits until it is deallocated. It throws a refusal, of a descendant too. */
  public void close() {
    startClose();
    Teardown.rethrowIfAny(awaitOutcome());
  }

  /**
   * As {@link #close}, for a thread that makes room: it waits only if no call is under way, since
   * that might be its own. It says whether this is deallocated, and throws no refusal.
   */
  public final boolean tryClose() {
    startClose();
    if (!deallocated && find(Node::hasCalls) == null) {
      Throwable unused = awaitOutcome();
    }
    return deallocated;
  }

  @Override
  final @Nullable Throwable attempt() {
    try {
      closing();
      deallocate();
    } catch (Throwable e) {
      refused(e);
      return e;
    }
    leave();
    return null;
  }

  @Override
  final void refused(Throwable cause) {
    refusal = cause;
    try {
      super.refused(cause);
    } finally {
      wakeWithAncestors();
    }
  }

  private void deallocateUnused() {
    for (Link link = newestChild; link != null; link = link.older) {
      link.child.deallocateUnused();
    }
    tryDeallocate();
  }

  // Every list is left before any parent goes, so that no step waits for this thread's next.
  private void leave() {
    Link links;
    Action steps;
    synchronized (this) {
      unlinked = true;
      links = parents;
      parents = null;
      steps = actions;
      actions = null;
    }
    for (Link link = links; link != null; link = link.nextOfChild) {
      link.parent.unlink(link);
    }
    for (; steps != null; steps = steps.next) {
      try {
        steps.run.run();
      } catch (Throwable e) {
        LOG.warn("a step after the release of {} failed", this, e);
      }
    }
    refusal = null;
    deallocated = true;
    wake();
    for (Link link = links; link != null; link = link.nextOfChild) {
      link.parent.tryDeallocate();
    }
  }

  private synchronized boolean link(Link link) {
    if (!tryAddChild()) {
      return false;
    }
    Link newest = newestChild;
    link.older = newest;
    if (newest != null) {
      newest.newer = link;
    }
    newestChild = link;
    return true;
  }

  private synchronized void unlink(Link link) {
    Link older = link.older;
    if (older != null) {
      older.newer = link.newer;
    }
    if (link.newer != null) {
      link.newer.older = older;
    } else {
      newestChild = older;
    }
    if (newestChild == null) {
      setHasChildren(false);
    }
  }

  private @Nullable Throwable awaitOutcome() {
    for (boolean reported = false; !deallocated; ) {
      CompletableFuture<@Nullable Void> next = news();
      Node refused = find(Node::isRefused);
      Throwable cause = refused == null ? null : refused.refusal;
      if (cause != null) {
        return cause;
      }
      if (deallocated) {
        break;
      }
      if (reported) {
        next.join();
      } else if (!Waits.await(next, TimeUnit.SECONDS.toNanos(LONG_WAIT_SECONDS))) {
        reported = true;
        Node used = find(Node::hasCalls);
        LOG.warn(
            "closing {} has waited {} s for {}",
            this,
            LONG_WAIT_SECONDS,
            used == null ? "another thread's release" : "a call on " + used);
      }
    }
    return null;
  }

  private @Nullable Node find(Predicate<Node> wanted) {
    Node found = null;
    for (Link link = newestChild; link != null && found == null; link = link.older) {
      found = link.child.find(wanted);
    }
    return found == null && wanted.test(this) ? this : found;
  }

  private synchronized CompletableFuture<@Nullable Void> news() {
    if (news == null) {
      news = new CompletableFuture<>();
    }
    return news;
  }

  private void wakeWithAncestors() {
    wake();
    for (Link link = parents; link != null; link = link.nextOfChild) {
      link.parent.wakeWithAncestors();
    }
  }

  private void wake() {
    CompletableFuture<@Nullable Void> waiting;
    synchronized (this) {
      waiting = news;
      news = null;
    }
    if (waiting != null) {
      waiting.complete(null);
    }
  }
}
