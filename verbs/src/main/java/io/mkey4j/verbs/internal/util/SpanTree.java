package io.mkey4j.verbs.internal.util;

import static java.util.Objects.requireNonNull;

import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * Spans that may overlap: a treap by start, in which each node knows the span below it that ends
 * last. A search takes logarithmic time however they overlap. It needs its owner's lock.
 */
@SuppressWarnings({"unchecked", "ReferenceEquality"}) // Only add puts spans in, each its own node.
public final class SpanTree<S extends Span> {
  private @Nullable Span root;
  private long serial;

  public void add(S span) {
    span.serial = ++serial;
    root = insert(root, span);
  }

  public void remove(S span) {
    root = delete(requireNonNull(root), span);
    span.left = null;
    span.right = null;
    span.farthest = span;
  }

  public boolean isEmpty() {
    return root == null;
  }

  /** Of the spans that hold {@code address}, the one that ends last. */
  public @Nullable S farthestAt(long address) {
    Span best = null;
    for (Span node = root; node != null; node = node.start <= address ? node.right : node.left) {
      if (node.start <= address) {
        best = later(later(node, best), node.left == null ? null : node.left.farthest);
      }
    }
    return best != null && best.end > address ? (S) best : null;
  }

  /** The least start beyond {@code address}, or {@code Long.MAX_VALUE}. */
  public long nextStart(long address) {
    long next = Long.MAX_VALUE;
    for (Span node = root; node != null; node = node.start <= address ? node.right : node.left) {
      next = node.start > address ? node.start : next;
    }
    return next;
  }

  /** In the order of their starts. */
  public List<S> overlapping(long from, long to) {
    List<S> found = new ArrayList<>();
    collect(root, from, to, found);
    return found;
  }

  public List<S> all() {
    return overlapping(0, Long.MAX_VALUE);
  }

  private void collect(@Nullable Span node, long from, long to, List<S> found) {
    if (node == null || node.farthest.end <= from) {
      return;
    }
    collect(node.left, from, to, found);
    if (node.overlaps(from, to)) {
      found.add((S) node);
    }
    if (node.start < to) {
      collect(node.right, from, to, found);
    }
  }

  private static Span insert(@Nullable Span node, Span span) {
    if (node == null) {
      return span;
    }
    if (precedes(span, node)) {
      Span left = insert(node.left, span);
      return priority(left) > priority(node)
          ? link(left.left, left, link(left.right, node, node.right))
          : link(left, node, node.right);
    }
    Span right = insert(node.right, span);
    return priority(right) > priority(node)
        ? link(link(node.left, node, right.left), right, right.right)
        : link(node.left, node, right);
  }

  private static @Nullable Span delete(Span node, Span span) {
    if (node == span) {
      return join(node.left, node.right);
    }
    return precedes(span, node)
        ? link(delete(requireNonNull(node.left), span), node, node.right)
        : link(node.left, node, delete(requireNonNull(node.right), span));
  }

  private static @Nullable Span join(@Nullable Span left, @Nullable Span right) {
    if (left == null || right == null) {
      return left == null ? right : left;
    }
    return priority(left) > priority(right)
        ? link(left.left, left, join(left.right, right))
        : link(join(left, right.left), right, right.right);
  }

  private static Span link(@Nullable Span left, Span node, @Nullable Span right) {
    node.left = left;
    node.right = right;
    node.farthest =
        later(
            later(node, left == null ? null : left.farthest),
            right == null ? null : right.farthest);
    return node;
  }

  private static Span later(Span one, @Nullable Span other) {
    return other != null && other.end > one.end ? other : one;
  }

  private static boolean precedes(Span one, Span other) {
    return one.start != other.start ? one.start < other.start : one.serial < other.serial;
  }

  private static long priority(Span span) {
    long mixed = span.serial * 0x9e37_79b9_7f4a_7c15L;
    return (mixed ^ mixed >>> 32) * 0xd6e8_feb8_6659_fd93L;
  }
}
