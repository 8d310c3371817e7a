package io.mkey4j.ksm.internal.cache;

import static java.util.Objects.requireNonNull;

import java.util.Arrays;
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
  private static final int PAGE_SHIFT = 12;
  private static final int ROOT_SHIFT = 48;
  private static final int WIDE = 9;
  private static final int LEAF_SHIFT = PAGE_SHIFT + WIDE;
  private static final int DIRECTORY_SIZE = 8192;

  // Below a page, nodes are small: the neighbours that malloc hands out share one at each end.
  private static final int NARROW = 4;
  private static final long LIMIT = 1L << ROOT_SHIFT;

  // By IBV_ACCESS flags. An entry is put under those that it has been asked for.
  private final @Nullable Object[] roots = new Object[16];

  // A direct-mapped copy of the slots above the page level, each as a node, so that most hits make
  // two loads and no branch that depends on a region's size.
  private final @Nullable Object[][] directory = new Object[DIRECTORY_SIZE][];

  // The log of the bytes that a slot of each stands for, so that a hit need not wait for its
  // length.
  private final byte[] shifts = new byte[DIRECTORY_SIZE];

  HitTable() {
    Arrays.fill(directory, new Object[1]);
  }

  /**
   * An entry that holds the range. Beside a change it may give none, or one that was just removed.
   */
  @Nullable EntryRef find(long address, long length, int flags) {
    return walk(address, flags, 0) instanceof EntryRef ref && ref.contains(address, length)
        ? ref
        : null;
  }

  /** A quicker {@link #find} that misses entries which share a page or a directory slot. */
  @Nullable EntryRef guess(long address, long length, int flags) {
    int index = directoryIndex(address, flags);
    @Nullable Object[] leaf = directory[index];
    int slot = ((int) address & ((1 << LEAF_SHIFT) - 1)) >>> shifts[index];
    // The two arrays may disagree beside a change. Both bounds together replace the JVM's own
    // check.
    return slot >= 0
            && slot < leaf.length
            && leaf[slot] instanceof EntryRef ref
            && ref.contains(address, length)
            && (ref.rights >> flags & 1) != 0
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

  private void refreshDirectory(EntryRef ref, int flags) {
    long first = ref.start >>> LEAF_SHIFT;
    @Nullable Object[] single = new Object[1];
    for (long leaf = first;
        leaf <= (ref.end - 1) >>> LEAF_SHIFT && leaf - first < DIRECTORY_SIZE;
        leaf++) {
      Object slot = walk(leaf << LEAF_SHIFT, flags, LEAF_SHIFT);
      if (!isNode(slot) && single[0] != slot) {
        single = new Object[] {slot};
      }
      @Nullable Object[] node = slot instanceof Object[] wide ? wide : single;
      int index = directoryIndex(leaf << LEAF_SHIFT, flags);
      directory[index] = node;
      shifts[index] = (byte) (LEAF_SHIFT - Integer.numberOfTrailingZeros(node.length));
    }
  }

  private static int directoryIndex(long address, int flags) {
    return ((int) (address >>> LEAF_SHIFT) + flags * (DIRECTORY_SIZE / 16)) & (DIRECTORY_SIZE - 1);
  }

  private static boolean isNode(@Nullable Object slot) {
    return slot != null && slot.getClass() == Object[].class;
  }

  void put(EntryRef ref, int flags) {
    if (ref.end <= LIMIT) {
      ref.rights |= 1 << flags;
      roots[flags] = put(roots[flags], 0, LIMIT, ref);
      refreshDirectory(ref, flags);
    }
  }

  void remove(EntryRef ref) {
    for (int flags = 0; flags < roots.length; flags++) {
      if ((ref.rights >> flags & 1) != 0) {
        roots[flags] = remove(roots[flags], 0, LIMIT, ref);
        refreshDirectory(ref, flags);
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
