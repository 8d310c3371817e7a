package io.mkey4j.gpu.internal.bridge;

import static java.util.Objects.requireNonNull;

import io.mkey4j.ksm.RegistrationCache;
import io.mkey4j.ksm.Request;
import io.mkey4j.ksm.internal.lifecycle.Node;
import io.mkey4j.ksm.internal.spi.ForeignKeys;
import java.util.List;
import java.util.Map;
import java.util.NavigableMap;
import java.util.Objects;
import java.util.concurrent.ConcurrentSkipListMap;
import java.util.function.BiConsumer;
import org.jspecify.annotations.Nullable;

/** The ranges of one bridge whose memory is promised to stay, so that no driver need be asked. */
final class Attachments {
  private final ForeignKeys keys;
  private final BiConsumer<Long, Long> whenEnded;
  private final NavigableMap<Long, Attached> byStart = new ConcurrentSkipListMap<>();

  /** {@code whenEnded} is given the address and length of each that ends. */
  Attachments(ForeignKeys keys, BiConsumer<Long, Long> whenEnded) {
    this.keys = keys;
    this.whenEnded = whenEnded;
  }

  RegistrationCache.Attachment attach(Request request) {
    Attached attached = new Attached(request.address(), request.address() + request.length());
    synchronized (this) {
      List<Attached> others = overlapping(request.address(), request.length());
      if (!others.isEmpty()) {
        throw new IllegalArgumentException(
            "%s bytes at 0x%x overlap the range that is attached at 0x%x"
                .formatted(request.length(), request.address(), others.get(0).start));
      }
      byStart.put(attached.start, attached);
    }
    try {
      Node key = keys.lend(request);
      attached.key = key;
      key.whenDeallocated(
          () -> {
            byStart.remove(attached.start, attached);
            whenEnded.accept(request.address(), request.length());
          });
      return attached;
    } catch (Throwable e) {
      byStart.remove(attached.start);
      throw e;
    }
  }

  boolean contains(long address, long length) {
    Map.Entry<Long, Attached> below = byStart.floorEntry(address);
    Node key = below == null ? null : below.getValue().key;
    return below != null && key != null && key.isOpen() && length <= below.getValue().end - address;
  }

  private List<Attached> overlapping(long address, long length) {
    long from = Objects.requireNonNullElse(byStart.floorKey(address), address);
    return byStart.subMap(from, address + length).values().stream()
        .filter(each -> each.end > address)
        .toList();
  }

  private static final class Attached implements RegistrationCache.Attachment {
    final long start;
    final long end;
    volatile @Nullable Node key;

    Attached(long start, long end) {
      this.start = start;
      this.end = end;
    }

    @Override
    public void close() {
      requireNonNull(key).close();
    }
  }
}
