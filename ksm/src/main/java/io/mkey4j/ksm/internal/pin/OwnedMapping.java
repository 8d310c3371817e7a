package io.mkey4j.ksm.internal.pin;

import static io.mkey4j.verbs.internal.os.LibcAbi.*;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.mkey4j.ksm.internal.budget.ProcessBudget;
import io.mkey4j.ksm.internal.lifecycle.Counted;
import io.mkey4j.ksm.internal.lifecycle.Janitor;
import io.mkey4j.ksm.internal.lifecycle.Reaper;
import io.mkey4j.ksm.internal.spi.RegistrationSpec;
import io.mkey4j.verbs.internal.os.Libc;
import io.mkey4j.verbs.internal.os.LibcAbi;
import io.mkey4j.verbs.internal.os.OpenFile;
import io.mkey4j.verbs.internal.util.Ranges;
import io.mkey4j.verbs.internal.util.Teardown;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.HashMap;
import java.util.Map;
import java.util.NavigableMap;
import java.util.concurrent.ConcurrentSkipListMap;
import java.util.function.LongBinaryOperator;
import java.util.function.LongSupplier;
import org.jspecify.annotations.Nullable;

/**
 * A mapping of our own. Its pages stay while it has references, and its addresses while any view of
 * it is reachable.
 */
public final class OwnedMapping extends Counted {
  private static final long MAX_LENGTH = 1L << 56;

  // The ends of released mappings that views keep reserved, by their starts.
  private static final NavigableMap<Long, Long> RESERVED = new ConcurrentSkipListMap<>();

  private static final long ROOT_STEP = 1L << 30;

  private final long base;
  private final long size;
  private final long address;
  private final boolean readOnly;

  // Views are slices of these, so that a dropped one costs nothing but its own garbage.
  @GuardedBy("this")
  private final Map<Long, ByteBuffer> roots = new HashMap<>();

  private final Addresses addresses = new Addresses();

  /** Each root view is a reference. */
  private final class Addresses extends Counted {
    @Override
    public @Nullable Janitor janitor() {
      return null;
    }

    @Override
    protected void deallocate() {
      RESERVED.remove(base);
      unmap(base, size);
    }
  }

  private OwnedMapping(long base, long size, long address, boolean readOnly) {
    this.base = base;
    this.size = size;
    this.address = address;
    this.readOnly = readOnly;
  }

  /** Zeroed memory that starts on a huge page and asks for transparent huge pages. */
  public static OwnedMapping allocate(long length) {
    Ranges.checkLength(length);
    if (length > MAX_LENGTH) {
      throw new IllegalArgumentException("length " + length + " overflows the address space");
    }
    long huge = Libc.hugePageSize();
    long size = Ranges.roundUp(length, Libc.pageSize());
    long raw = budgeted(() -> Libc.mapAnonymous(size + huge));
    long base = Ranges.roundUp(raw, huge);
    if (base > raw) {
      Libc.munmap(raw, base - raw);
    }
    Libc.munmap(base + size, raw + huge - base);
    // A kernel without huge pages refuses, and small ones serve.
    Libc.madvise(base, size, MADV_HUGEPAGE);
    return own(base, size, base, false);
  }

  /** Zeroed memory of whole hugetlb pages, which the kernel reserves now. */
  public static OwnedMapping allocateHugetlb(long length, long pageSize) {
    int flags =
        MAP_PRIVATE
            | MAP_ANONYMOUS
            | LibcAbi.MAP_HUGETLB
            | Long.numberOfTrailingZeros(pageSize) << LibcAbi.MAP_HUGE_SHIFT;
    long base = budgeted(() -> Libc.mmap(0, length, PROT_READ | PROT_WRITE, flags, -1, 0));
    return own(base, length, base, false);
  }

  /** Part of a file, which the caller has checked. Its views are read-only. */
  static OwnedMapping map(OpenFile file, long offset, long length, boolean shared) {
    return ofPages(file, offset, length, (start, size) -> file.map(start, size, shared));
  }

  /** The same as {@link OpenFile#mapPopulated}. */
  public static OwnedMapping mapPopulated(OpenFile file, long offset, long length) {
    return ofPages(file, offset, length, file::mapPopulated);
  }

  private static OwnedMapping ofPages(
      OpenFile file, long offset, long length, LongBinaryOperator mmap) {
    long page = file.pageSize();
    long lead = offset % page;
    long size = Ranges.roundUp(lead + length, page);
    long base = budgeted(() -> mmap.applyAsLong(offset - lead, size));
    return own(base, size, base + lead, true);
  }

  private static long budgeted(LongSupplier mmap) {
    ProcessBudget.MAPPINGS.hold();
    try {
      return mmap.getAsLong();
    } catch (Throwable e) {
      ProcessBudget.MAPPINGS.release(1);
      throw e;
    }
  }

  private static void unmap(long base, long size) {
    Libc.munmap(base, size);
    ProcessBudget.MAPPINGS.release(1);
  }

  /** Refuses the zeros that a view of released memory shows, for which a key would be useless. */
  static void checkNotReleased(RegistrationSpec spec) {
    Map.Entry<Long, Long> released = RESERVED.isEmpty() ? null : RESERVED.lowerEntry(spec.end());
    if (released != null && released.getValue() > spec.address()) {
      throw new IllegalStateException(
          "0x%x is in owned memory that has been closed: this is a stale view of it"
              .formatted(spec.address()));
    }
  }

  private static OwnedMapping own(long base, long size, long address, boolean readOnly) {
    try {
      return new OwnedMapping(base, size, address, readOnly);
    } catch (Throwable e) {
      unmap(base, size);
      throw e;
    }
  }

  public long address() {
    return address;
  }

  /** The caller has checked the range, and that this is not released. */
  public synchronized ByteBuffer view(long offset, int length) {
    long from = Ranges.roundDown(offset, ROOT_STEP);
    int reach = (int) Math.min(Integer.MAX_VALUE, base + size - address - from);
    ByteBuffer view =
        offset - from + length <= reach
            ? roots
                .computeIfAbsent(from, unused -> root(from, reach))
                .slice((int) (offset - from), length)
            : root(offset, length);
    return readOnly ? view.asReadOnlyBuffer() : view.order(ByteOrder.nativeOrder());
  }

  private ByteBuffer root(long offset, int length) {
    ByteBuffer root = Libc.view(address + offset, length);
    // Slices and duplicates keep this buffer reachable.
    Reaper.watch(root, addresses::releaseAndClose);
    addresses.retain(1);
    return root;
  }

  /** Gives the pages back, now or with the last reference. Call it after the key is gone. */
  public void close() {
    if (closeWhenUnreferenced()) {
      markClosed();
      Teardown.rethrowIfAny(tryDeallocate());
    }
  }

  @Override
  public @Nullable Janitor janitor() {
    return null;
  }

  @Override
  protected synchronized void deallocate() {
    roots.clear();
    if (addresses.refCount() > 0) {
      RESERVED.put(base, base + size);
      Libc.mmap(
          base,
          size,
          PROT_READ | PROT_WRITE,
          MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE,
          -1,
          0);
    }
    if (addresses.closeWhenUnreferenced()) {
      addresses.startClose();
    }
  }
}
