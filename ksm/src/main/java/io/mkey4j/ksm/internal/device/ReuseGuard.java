package io.mkey4j.ksm.internal.device;

import static java.util.Objects.requireNonNull;

import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.ksm.internal.observe.KeyLog;
import io.mkey4j.mlx5.internal.command.DevxKey;
import io.mkey4j.mlx5.internal.devx.Devx;
import io.mkey4j.mlx5.internal.devx.ScratchRegion;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.internal.seam.Pd;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.BitSet;
import java.util.HashMap;
import java.util.Iterator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.NavigableMap;
import java.util.Queue;
import java.util.TreeMap;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.locks.Lock;
import java.util.concurrent.locks.ReentrantLock;
import java.util.function.BooleanSupplier;
import java.util.function.IntFunction;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Makes DevX keys so that a destroyed key's value does not come back within the next 1,024.
 *
 * <p>A value is firmware's index plus our 8-bit tag, and the tag is chosen before the index is
 * known. So we use a clean tag: one that no free index has lately been revoked with. A tag is used
 * until it stops being clean, which spends them slowly. When none is left, a placeholder with no
 * rights takes the index that firmware hands out next, and its tags are clean again. Firmware that
 * does not hand back the index just freed defeats that, and so can another thread; then the new
 * value is checked after the fact. So it is when more indexes are free than one call may park.
 *
 * <p>When many keys close at once, the older values are packed. They have no say in the choice of a
 * tag, and are unpacked when firmware hands out their index.
 */
final class ReuseGuard {
  static final int WINDOW = 1024;

  private static final Logger LOG = LoggerFactory.getLogger(KeyDomain.class);
  private static final int PLACEHOLDER_TAG = 0xff;
  private static final int TAGS = PLACEHOLDER_TAG;
  private static final int NO_TAG = -1;

  // The most indexes that one creation parks, or forgets.
  private static final int MAX_STEPS = 64;
  // More than come together while keys are both made and closed.
  private static final int MAX_UNPACKED = 2 * WINDOW;

  /** An index that has lately been revoked. */
  private static final class Index {

    final BitSet tags = new BitSet(TAGS);
    // When it was freed, in the order of all; 0 while a key has it.
    long freedAt;
    @Nullable DevxKey placeholder;
  }

  private final Pd pd;
  private final Devx devx;
  // Each revoked value, with the count of keys that had been made by then; oldest first.
  private final Map<Integer, Long> revoked = new LinkedHashMap<>();
  private final PackedValues packed = new PackedValues();
  private final NavigableMap<Long, Index> freeIndexes = new TreeMap<>();
  private final Map<Integer, Index> indexes = new HashMap<>();
  private final int[] freeIndexesWithTag = new int[TAGS];
  private final int[] creatingWithTag = new int[TAGS];
  private final BitSet creatingTags = new BitSet(TAGS);

  /** Placeholders that firmware would not destroy. They go with the rest, in {@link #giveUp}. */
  private final Queue<DevxKey> undestroyed = new ConcurrentLinkedQueue<>();

  private final Lock parking = new ReentrantLock();

  /** Completed when a creation or a placeholder has gone. */
  private @Nullable CompletableFuture<@Nullable Void> change;

  private @Nullable ScratchRegion scratch;
  private long lastFreedAt;
  private int tag;
  private final AtomicLong created = new AtomicLong();
  private long lastPackedAt;
  private long noParkingUntil;
  private long deviceFullUntil;
  private int placeholders;
  private final AtomicBoolean warned = new AtomicBoolean();
  private volatile boolean reusedEarly;

  ReuseGuard(Pd pd, Devx devx) {
    this.pd = pd;
    this.devx = devx;
  }

  /** {@code maker} creates a key with the tag that it is given. */
  DevxKey create(IntFunction<DevxKey> maker) {
    expire(MAX_STEPS).forEach(this::dropPlaceholder);
    int parked = 0;
    for (int attempt = 0; ; attempt++) {
      int chosen = takeCleanTag();
      while (chosen == NO_TAG && parked++ < MAX_STEPS && parkingHelps() && park()) {
        chosen = takeCleanTag();
      }
      DevxKey key = chosen == NO_TAG ? maker.apply(likeliestTag()) : make(maker, chosen);
      if (accept(key, attempt == TAGS)) {
        warnOfEarlyReuse();
        return key;
      }
      free(key);
    }
  }

  void destroy(DevxKey key) {
    revoke(key.value());
    free(key);
  }

  /** Notes that a value is dead, while its index is still taken. */
  synchronized void revoke(int value) {
    setFree(value, false);
    remember(value);
    if (revoked.size() > MAX_UNPACKED) {
      packOldest();
    }
  }

  /** Its index is taken. */
  private void remember(int value) {
    indexes.computeIfAbsent(value >>> 8, unused -> new Index()).tags.set(value & 0xff);
    revoked.remove(value);
    revoked.put(value, keysMade());
  }

  private void packOldest() {
    int value = revoked.keySet().iterator().next();
    if (requireNonNull(indexes.get(value >>> 8)).placeholder != null) {
      // Only expiry destroys a placeholder, so it goes to the back.
      remember(value);
    } else {
      packed.add(value);
      lastPackedAt = keysMade();
      revoked.remove(value);
      forget(value);
    }
  }

  /** Clears a value's tag, and returns its index. */
  private Index forget(int value) {
    Index index = requireNonNull(indexes.get(value >>> 8));
    index.tags.clear(value & 0xff);
    freeIndexesWithTag[value & 0xff] -= index.freedAt != 0 ? 1 : 0;
    if (index.tags.isEmpty()) {
      indexes.remove(value >>> 8);
      freeIndexes.remove(index.freedAt);
    }
    return index;
  }

  /** How many keys have been made. A pooled key's bind counts as one. */
  long keysMade() {
    return created.get();
  }

  void countBind() {
    created.incrementAndGet();
  }

  /** The tags with which a new pooled key's index has lately been revoked. */
  BitSet revokedTags(int value) {
    expire(MAX_STEPS).forEach(this::dropPlaceholder);
    synchronized (this) {
      setFree(value, false);
      Index index = indexes.get(value >>> 8);
      return index == null ? new BitSet() : (BitSet) index.tags.clone();
    }
  }

  /**
   * Parks every revoked index that firmware would hand out next, for a key that has no tag. If
   * there are more than the window, their placeholders are themselves the keys after which a value
   * may come back.
   */
  void parkAll() {
    for (int parked = 0; parked <= WINDOW; parked++) {
      if (!park()) {
        return;
      }
    }
    created.addAndGet(WINDOW + 1);
    expire(Integer.MAX_VALUE).forEach(this::dropPlaceholder);
  }

  /** The device's keys that placeholders take up. */
  synchronized int overhead() {
    return placeholders + undestroyed.size() + (scratch == null ? 0 : 1);
  }

  /** Gives every parked index back to the device, and says whether there was any. */
  boolean giveUp() {
    parking.lock();
    try {
      List<DevxKey> parked = new ArrayList<>();
      ScratchRegion region;
      synchronized (this) {
        indexes.values().forEach(index -> takePlaceholder(index, parked));
        region = scratch;
        if (region == null) {
          return false;
        }
        noParkingUntil = keysMade() + TAGS;
        deviceFullUntil = noParkingUntil;
      }
      parked.forEach(this::dropPlaceholder);
      // Another thread may be destroying an expired one, which still points at the region.
      await(() -> placeholders == 0);
      for (DevxKey key; (key = undestroyed.peek()) != null; undestroyed.remove()) {
        free(key);
      }
      setFree(region.lkey(), true);
      region.close();
      synchronized (this) {
        scratch = null;
      }
      return true;
    } finally {
      parking.unlock();
    }
  }

  /** Gives an index back to the device. */
  void free(DevxKey key) {
    // Noted first, because the index may be another thread's as soon as the key is gone.
    if (setFree(key.value(), true)) {
      // A creation that chose one of its tags while that was clean could be given this index.
      await(
          () -> {
            Index index = indexes.get(key.value() >>> 8);
            return index == null || !index.tags.intersects(creatingTags);
          });
    }
    key.destroy();
  }

  /** Waits outside the monitor for a condition that is tested within it. */
  private void await(BooleanSupplier condition) {
    while (true) {
      CompletableFuture<@Nullable Void> next;
      synchronized (this) {
        if (condition.getAsBoolean()) {
          return;
        }
        change = change != null ? change : new CompletableFuture<>();
        next = change;
      }
      next.join();
    }
  }

  private synchronized void changed() {
    if (change != null) {
      change.complete(null);
      change = null;
    }
  }

  private void warnOfEarlyReuse() {
    if (reusedEarly && warned.compareAndSet(false, true)) {
      LOG.warn(
          "{} has no key to spare for a placeholder, so a revoked rkey has come back sooner than"
              + " {} keys later",
          pd.deviceName(),
          WINDOW);
    }
  }

  private DevxKey make(IntFunction<DevxKey> maker, int chosen) {
    try {
      return maker.apply(chosen);
    } finally {
      synchronized (this) {
        if (--creatingWithTag[chosen] == 0) {
          creatingTags.clear(chosen);
          changed();
        }
      }
    }
  }

  private synchronized boolean accept(DevxKey key, boolean lastAttempt) {
    setFree(key.value(), false);
    Index index = indexes.get(key.value() >>> 8);
    if (index != null && index.tags.get(key.value() & 0xff)) {
      if (!lastAttempt && index.tags.cardinality() < TAGS) {
        return false;
      }
      if (!lastAttempt && keysMade() >= deviceFullUntil) {
        // Only a placeholder gets past this index, even if the last one missed its own.
        noParkingUntil = 0;
        return false;
      }
      reusedEarly = true;
    }
    created.incrementAndGet();
    return true;
  }

  private synchronized int takeCleanTag() {
    for (int step = 0; step < TAGS; step++, tag = (tag + 1) % TAGS) {
      if (freeIndexesWithTag[tag] == 0) {
        creatingWithTag[tag]++;
        creatingTags.set(tag);
        return tag;
      }
    }
    return NO_TAG;
  }

  /** Whether a clean tag is within reach, or the next index has no tag left. */
  private synchronized boolean parkingHelps() {
    return freeIndexes.size() <= MAX_STEPS
        || freeIndexes.lastEntry().getValue().tags.cardinality() == TAGS;
  }

  /** A tag that the index freed last has not had. */
  private synchronized int likeliestTag() {
    int step = 0;
    do {
      tag = (tag + 1) % TAGS;
    } while (!freeIndexes.isEmpty()
        && freeIndexes.lastEntry().getValue().tags.get(tag)
        && ++step <= TAGS);
    return tag;
  }

  /** Takes the next index off the device, and says whether it was one that needed it. */
  private boolean park() {
    parking.lock();
    try {
      synchronized (this) {
        if (keysMade() < noParkingUntil || (indexes.isEmpty() && packed.isEmpty())) {
          return false;
        }
      }
      boolean useful;
      boolean full = false;
      try {
        useful = scratch == null ? makeScratch() || makePlaceholder() : makePlaceholder();
      } catch (RdmaException deviceIsFull) {
        useful = false;
        full = true;
      }
      synchronized (this) {
        if (!useful && Arrays.stream(freeIndexesWithTag).allMatch(count -> count > 0)) {
          noParkingUntil = keysMade() + TAGS;
          deviceFullUntil = full ? noParkingUntil : deviceFullUntil;
        }
      }
      return useful;
    } finally {
      parking.unlock();
    }
  }

  // What placeholders point at. It takes an index too.
  private boolean makeScratch() {
    ScratchRegion region = new ScratchRegion(pd, Access.LOCAL_READ);
    synchronized (this) {
      scratch = region;
      return setFree(region.lkey(), false);
    }
  }

  private boolean makePlaceholder() {
    KeyLog.key(pd.deviceName(), "placeholder-key", 0, ScratchRegion.LENGTH, 0);
    DevxKey key =
        devx.create(requireNonNull(scratch).layout(), Access.LOCAL_READ, PLACEHOLDER_TAG, 0);
    synchronized (this) {
      placeholders++;
      if (setFree(key.value(), false)) {
        requireNonNull(indexes.get(key.value() >>> 8)).placeholder = key;
        return true;
      }
    }
    dropPlaceholder(key);
    return false;
  }

  private void dropPlaceholder(DevxKey key) {
    try {
      free(key);
    } catch (RdmaException refused) {
      undestroyed.add(key);
    } finally {
      synchronized (this) {
        placeholders--;
        changed();
      }
    }
  }

  /** Says whether the value's index has lately been revoked. */
  private synchronized boolean setFree(int value, boolean free) {
    Index index = indexes.get(value >>> 8);
    if (index != null && (index.freedAt != 0) != free) {
      freeIndexes.remove(index.freedAt);
      index.freedAt = free ? ++lastFreedAt : 0;
      if (free) {
        freeIndexes.put(index.freedAt, index);
      }
      for (int each = index.tags.nextSetBit(0); each >= 0; each = index.tags.nextSetBit(each + 1)) {
        freeIndexesWithTag[each] += free ? 1 : -1;
      }
    }
    if (!free && !packed.isEmpty()) {
      packed.take(value >>> 8, this::remember);
    }
    return indexes.containsKey(value >>> 8);
  }

  /** Forgets old revocations, and returns the placeholders that are then of no use. */
  private synchronized List<DevxKey> expire(int most) {
    if (!packed.isEmpty() && keysMade() - lastPackedAt > WINDOW) {
      packed.clear();
    }
    List<DevxKey> useless = new ArrayList<>();
    Iterator<Map.Entry<Integer, Long>> oldest = revoked.entrySet().iterator();
    for (int step = 0; step < most && oldest.hasNext(); step++) {
      Map.Entry<Integer, Long> revocation = oldest.next();
      int value = revocation.getKey();
      if (keysMade() - revocation.getValue() <= WINDOW) {
        break;
      }
      oldest.remove();
      Index index = forget(value);
      if (index.tags.isEmpty()) {
        takePlaceholder(index, useless);
      }
    }
    return useless;
  }

  private static void takePlaceholder(Index index, List<DevxKey> into) {
    if (index.placeholder != null) {
      into.add(index.placeholder);
      index.placeholder = null;
    }
  }
}
