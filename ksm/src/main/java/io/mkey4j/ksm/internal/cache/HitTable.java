package io.mkey4j.ksm.internal.cache;

import static java.util.Objects.requireNonNull;

import io.mkey4j.ksm.internal.hit.PageTags;
import org.jspecify.annotations.Nullable;

/**
 * A radix table from an address and the rights asked to the entry that serves them.
 *
 * <p>A slot holds nothing, an entry or a node. It gets a node only where two entries share it, and
 * a node is only as wide as it must be to tell them apart, so the table grows with the entries and
 * not with their bytes. {@link #find} takes no lock. Changes need the cache's lock.
 */
@SuppressWarnings("ReferenceEquality") // Slots hold the references themselves.
final class HitTable {
  private static final int PAGE_SHIFT = PageTags.PAGE_SHIFT;
  private static final int WINDOW_SHIFT = PageTags.WINDOW_SHIFT;
  private static final int ROOT_SHIFT = 48;
  private static final int WIDE = WINDOW_SHIFT - PAGE_SHIFT;

  // Below a page, nodes are small: the neighbours that malloc hands out share one at each end.
  private static final int NARROW = 4;
  private static final long LIMIT = 1L << ROOT_SHIFT;

  // By IBV_ACCESS flags. An entry is put under those that it has been asked for.
  private final @Nullable Object[] roots = new Object[16];

  /** A copy of the page level, which serves most hits. It lacks entries that share a page. */
  final PageTags<EntryRef> pages = new PageTags<>(ref -> ref.tag);

  /**
   * An entry that holds the range. Beside a change it may give none, or one that was just removed.
   */
  @Nullable EntryRef find(long address, long length, int flags) {
    return walk(address, flags, 0) instanceof EntryRef ref && ref.contains(address, length)
        ? ref
        : null;
  }

  /** What stands for the address in a slot of {@code 1 << lastShift} bytes, or in a larger one. */
  private @Nullable Object walk(long address, int flags, int lastShift) {
    Object slot = roots[flags];
    for (int shift = ROOT_SHIFT;
        shift > lastShift && slot instanceof Object[] node;
        shift -= Integer.numberOfTrailingZeros(node.length)) {
      slot = child(node, address, shift);
    }
    return slot;
  }

  /** The slot for an address in a node that stands for {@code 1 << shift} bytes. */
  private static @Nullable Object child(@Nullable Object[] node, long address, int shift) {
    return node[(int) (((address & ((1L << shift) - 1)) * node.length) >>> shift)];
  }

  private void copyPages(EntryRef ref, int flags) {
    long first = ref.start >>> WINDOW_SHIFT;
    for (long window = first;
        window <= (ref.end - 1) >>> WINDOW_SHIFT && window - first < PageTags.PLACES;
        window++) {
      Object slot = walk(window << WINDOW_SHIFT, flags, WINDOW_SHIFT);
      @Nullable Object[] parts = slot instanceof Object[] node ? node : new Object[] {slot};
      pages.set(
          window << WINDOW_SHIFT,
          flags,
          parts.length,
          part -> parts[part] instanceof EntryRef each ? each : null);
    }
  }

  private static boolean isNode(@Nullable Object slot) {
    return slot != null && slot.getClass() == Object[].class;
  }

  void put(EntryRef ref, int flags) {
    if (ref.end <= LIMIT) {
      ref.rights |= 1 << flags;
      roots[flags] = put(roots[flags], 0, LIMIT, ref);
      copyPages(ref, flags);
    }
  }

  void remove(EntryRef ref) {
    for (int flags = 0; flags < roots.length; flags++) {
      if ((ref.rights >> flags & 1) != 0) {
        roots[flags] = remove(roots[flags], 0, LIMIT, ref);
        copyPages(ref, flags);
      }
    }
  }

  /** The new content of a slot that stands for {@code size} bytes from {@code base}. */
  private static Object put(@Nullable Object slot, long base, long size, EntryRef ref) {
    if (slot == null || slot == ref) {
      return ref;
    }
    if (ref.start <= base && base + size <= ref.end) {
      // Of neighbours that share a page, the later one serves whatever starts there.
      return slot instanceof EntryRef other && other.start <= base && other.end > ref.end
          ? other
          : ref;
    }
    @Nullable Object[] node = isNode(slot) ? (Object[]) slot : new Object[] {slot};
    // Only a node of the full width has nodes below it, so each level starts at a fixed size.
    int fullWidth = 1 << (size > 1 << PAGE_SHIFT ? WIDE : NARROW);
    while (node.length < fullWidth && !fits(node, base, size, ref)) {
      node = doubled(node, base, size);
    }
    putInto(node, base, size, ref);
    return node;
  }

  /** Whether the entry would share no slot with another. */
  private static boolean fits(@Nullable Object[] node, long base, long size, EntryRef ref) {
    long step = size / node.length;
    for (int i = first(base, step, ref); i < node.length && base + i * step < ref.end; i++) {
      if (node[i] != null && node[i] != ref) {
        return false;
      }
    }
    return true;
  }

  private static @Nullable Object[] doubled(@Nullable Object[] node, long base, long size) {
    @Nullable Object[] wider = new Object[2 * node.length];
    long step = size / wider.length;
    for (int i = 0; i < wider.length; i++) {
      if (node[i / 2] instanceof EntryRef ref
          && ref.start < base + (i + 1) * step
          && base + i * step < ref.end) {
        wider[i] = ref;
      }
    }
    return wider;
  }

  private static void putInto(@Nullable Object[] node, long base, long size, EntryRef ref) {
    long step = size / node.length;
    for (int i = first(base, step, ref); i < node.length && base + i * step < ref.end; i++) {
      node[i] = put(node[i], base + i * step, step, ref);
    }
  }

  private static @Nullable Object remove(
      @Nullable Object slot, long base, long size, EntryRef ref) {
    if (!isNode(slot)) {
      return slot == ref ? null : slot;
    }
    @Nullable Object[] node = (Object[]) requireNonNull(slot);
    long step = size / node.length;
    for (int i = first(base, step, ref); i < node.length && base + i * step < ref.end; i++) {
      node[i] = remove(node[i], base + i * step, step, ref);
    }
    Object only = null;
    for (Object each : node) {
      if (each instanceof Object[] || (each != null && only != null && each != only)) {
        return node;
      }
      only = each != null ? each : only;
    }
    return only;
  }

  private static int first(long base, long step, EntryRef ref) {
    return (int) (Math.max(0, ref.start - base) / step);
  }
}
