package io.mkey4j.ksm.internal.domain;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.ksm.Lease;
import io.mkey4j.ksm.internal.key.RegistrationHandle;
import io.mkey4j.ksm.internal.key.TrackedKey;
import io.mkey4j.ksm.internal.lease.BackedLease;
import io.mkey4j.ksm.internal.lifecycle.Node;
import io.mkey4j.verbs.internal.qp.QueueConnection;
import io.mkey4j.verbs.internal.util.Teardown;
import io.mkey4j.verbs.internal.util.Text;
import java.util.List;
import java.util.NavigableMap;
import java.util.TreeMap;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** What a scope owns. Of mkey4j's own things it forgets those that have been closed. */
final class ScopeOwned {
  private static final Logger LOG = LoggerFactory.getLogger(KeyDomain.class);

  private record Owned(AutoCloseable resource, List<Node> nodes) {}

  private final Scope scope;

  /** By the order in which they came. */
  @GuardedBy("this")
  private final NavigableMap<Long, Owned> owned = new TreeMap<>();

  @GuardedBy("this")
  private long added;

  ScopeOwned(Scope scope) {
    this.scope = scope;
  }

  /** Takes over the resource, and closes it at once if this fails. */
  void add(AutoCloseable resource) {
    try {
      List<Node> nodes = nodesOf(resource);
      for (Node node : nodes) {
        if (node instanceof TrackedKey key) {
          scope.adopt(key);
        }
      }
      long place = put(new Owned(resource, nodes));
      if (resource instanceof Lease && nodes.isEmpty()) {
        forget(place);
      }
      for (Node node : nodes) {
        node.whenDeallocated(() -> forget(place));
      }
    } catch (Throwable e) {
      Teardown.undo(e, () -> close(new Owned(resource, List.of())));
      throw e;
    }
  }

  synchronized boolean isEmpty() {
    return owned.isEmpty();
  }

  /** The peers' keys within the pools, scopes and domains that are owned. */
  List<Node> keysWithin() {
    return snapshot().stream()
        .flatMap(each -> each.nodes.stream())
        .filter(node -> !(node instanceof TrackedKey))
        .flatMap(Node::subtree)
        .filter(node -> node instanceof TrackedKey key && key.access().isRemote())
        .distinct()
        .toList();
  }

  /**
   * A protection domain cannot be freed under their queue pairs, so they cannot wait their turn.
   */
  void closeConnections() {
    snapshot().stream()
        .filter(each -> each.resource instanceof QueueConnection)
        .forEach(this::close);
  }

  /**
   * Closes everything, newest first, once the scope has ended.
   *
   * @param resume runs later if this throws, which it does when one of our releases is refused
   */
  void closeAll(Runnable resume) {
    for (Owned newest = takeNewest(); newest != null; newest = takeNewest()) {
      Throwable failure = close(newest);
      Node left =
          newest.nodes.stream().filter(node -> !node.isDeallocated()).findAny().orElse(null);
      if (failure != null && left != null) {
        left.whenDeallocated(resume);
        throw Teardown.rethrow(failure);
      }
    }
  }

  private static List<Node> nodesOf(AutoCloseable resource) {
    if (resource instanceof BackedLease lease) {
      try {
        return List.of(lease.keys());
      } catch (IllegalStateException ended) {
        lease.startClose();
        // Their revocation may be under way, or refused.
        Node keys = lease.keysIfAny();
        return keys == null ? List.of() : List.of(keys);
      }
    } else if (resource instanceof RegistrationHandle handle) {
      return List.of(RegistrationHandle.behind(handle));
    } else if (resource instanceof RegistrationGroup group) {
      return group.list().stream().<Node>map(RegistrationHandle::behind).toList();
    }
    return resource instanceof Node node ? List.of(node) : List.of();
  }

  private synchronized long put(Owned thing) {
    scope.checkInTime();
    owned.put(++added, thing);
    return added;
  }

  // Once the scope has ended, a lease whose keys are dead has yet to be closed. So has a
  // part, whose reference outlasts its pool.
  private synchronized void forget(long place) {
    Owned thing = owned.get(place);
    if (thing != null
        && scope.isOpen()
        && thing.nodes.stream().noneMatch(Node::isOpen)
        && !(thing.resource instanceof BackedLease lease && lease.isOpenPart())) {
      owned.remove(place);
    }
  }

  private synchronized List<Owned> snapshot() {
    return List.copyOf(owned.values());
  }

  private synchronized @Nullable Owned takeNewest() {
    return owned.isEmpty() ? null : owned.pollLastEntry().getValue();
  }

  private @Nullable Throwable close(Owned thing) {
    try {
      thing.resource.close();
      return null;
    } catch (Throwable e) {
      LOG.warn("{} could not close {}", scope, Text.oneLine(thing.resource), e);
      return e;
    }
  }
}
