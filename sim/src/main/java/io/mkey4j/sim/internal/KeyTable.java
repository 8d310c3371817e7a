package io.mkey4j.sim.internal;

import static io.mkey4j.sim.internal.command.CapabilityPages.CHOSEN_BASE;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * Every live key by index, and the record of misuse. Its monitor is the device's lock: commands and
 * accesses hold it, hooks and the faulting of a registration never do.
 *
 * <p>A freed index is the next one issued, and a region's tag follows from its index, so a stale
 * key comes back to life at once. Every key has its top bit set, so that sign errors show.
 */
public final class KeyTable {
  private static final int FIRST_INDEX = 0x800000;
  public static final int CAPACITY = CHOSEN_BASE - FIRST_INDEX;

  private final int maxKeys;
  private final List<@Nullable Key> issued = new ArrayList<>();
  private final Map<Integer, Key> chosen = new HashMap<>();
  private final List<String> violations = new ArrayList<>();
  private final List<String> warnings = new ArrayList<>();
  private int[] freed = new int[16];
  private int freedCount;
  private long liveRegions;
  private long liveKeys;
  private long regionsCreated;
  private long keysCreated;

  KeyTable(int maxKeys) {
    this.maxKeys = maxKeys;
  }

  synchronized @Nullable Key at(int index) {
    int slot = index - FIRST_INDEX;
    return slot >= 0 && slot < issued.size() ? issued.get(slot) : chosen.get(index);
  }

  /** The key with this index and tag. An importer brings its own tag, so an alias takes any. */
  synchronized @Nullable Key find(int value) {
    Key key = at(value >>> 8);
    if (key instanceof UmrKey pooled) {
      key = pooled.bound;
    }
    return key != null && (key.value == value || key instanceof Alias) ? key : null;
  }

  synchronized boolean isLive(Key key) {
    return at(key.index()) == key;
  }

  /**
   * Gives a key its value, or returns false if the device is out of keys.
   *
   * @param chosenIndex a free index of the reserved range, or 0 for any
   */
  synchronized boolean add(Key key, int chosenIndex, int tag) {
    key.pd.checkOpen();
    if (liveRegions + liveKeys >= maxKeys) {
      return false;
    }
    int index = chosenIndex;
    if (index != 0) {
      chosen.put(index, key);
    } else if (freedCount > 0) {
      index = freed[--freedCount];
      issued.set(index - FIRST_INDEX, key);
    } else {
      index = FIRST_INDEX + issued.size();
      issued.add(key);
    }
    if (key instanceof Region) {
      key.value = index << 8 | (1 + index * 37 % 255);
      regionsCreated++;
    } else {
      key.value = index << 8 | tag;
      keysCreated++;
    }
    count(key, 1);
    return true;
  }

  /** Releases a key as hardware would, whatever lists it. Returns false if it was gone already. */
  synchronized boolean remove(Key key) {
    if (!isLive(key)) {
      violations.add("key 0x%x was released twice".formatted(key.value));
      return false;
    }
    checkIdle(key instanceof UmrKey pooled ? pooled.bound : key);
    if (key.parents > 0) {
      violations.add(
          "key 0x%x was released under a live key: %s entries still name it"
              .formatted(key.value, key.parents));
    }
    if (chosen.remove(key.index()) == null) {
      issued.set(key.index() - FIRST_INDEX, null);
      if (freedCount == freed.length) {
        freed = Arrays.copyOf(freed, 2 * freedCount);
      }
      freed[freedCount++] = key.index();
    }
    if (key instanceof UmrKey pooled) {
      pooled.rebind(null);
    }
    count(key, -1);
    return true;
  }

  /** Counts a request against the local key that it names, if any, until the result runs. */
  synchronized Runnable beginRequest(int value) {
    Key key = find(value);
    if (key == null) {
      return () -> {};
    }
    key.requests++;
    return () -> {
      synchronized (this) {
        key.requests--;
      }
    };
  }

  /** For a key that is about to be released or invalidated. */
  synchronized void checkIdle(@Nullable Key key) {
    if (key != null && key.requests > 0 && !key.pd.isLost()) {
      report(key, "was released under %s requests in flight".formatted(key.requests));
    }
  }

  synchronized void report(Key key, String violation) {
    violations.add("key 0x%x %s".formatted(key.value, violation));
  }

  /** The live keys, each before the keys that it lists. */
  synchronized List<Key> all() {
    return Stream.concat(issued.stream().filter(Objects::nonNull), chosen.values().stream())
        .sorted(Comparator.comparingInt(Key::depth).reversed())
        .toList();
  }

  private void count(Key key, int change) {
    key.pd.liveKeys += change;
    if (key instanceof Region) {
      liveRegions += change;
    } else {
      liveKeys += change;
    }
    if (key instanceof ListKey list) {
      list.entries.forEach(entry -> entry.child().parents += change);
    }
  }

  synchronized void warn(Key key, String warning) {
    warnings.add("key 0x%x %s".formatted(key.value, warning));
  }

  public synchronized List<String> violations() {
    return List.copyOf(violations);
  }

  public synchronized List<String> warnings() {
    return List.copyOf(warnings);
  }

  public synchronized long liveRegions() {
    return liveRegions;
  }

  public synchronized long liveKeys() {
    return liveKeys;
  }

  public synchronized long regionsCreated() {
    return regionsCreated;
  }

  public synchronized long keysCreated() {
    return keysCreated;
  }
}
