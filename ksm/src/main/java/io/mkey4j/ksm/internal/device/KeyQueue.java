package io.mkey4j.ksm.internal.device;

import static java.util.Objects.requireNonNull;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.mkey4j.mlx5.internal.umr.UmrPoster;
import org.jspecify.annotations.Nullable;

/** One queue pair of a {@link KeyPool}, and the idle keys that take turns on it. */
final class KeyQueue {
  private static final int MAX_IDLE = 4096;

  final UmrPoster poster;

  /** The stripe of the thread that took a key last. Only a hint, so any thread writes it. */
  int lastStripe;

  @GuardedBy("this")
  private @Nullable PooledKey oldest;

  @GuardedBy("this")
  private @Nullable PooledKey newest;

  @GuardedBy("this")
  private int idle;

  KeyQueue(UmrPoster poster) {
    this.poster = poster;
  }

  synchronized int idleKeys() {
    return idle;
  }

  synchronized boolean hasRoom() {
    return idle < MAX_IDLE;
  }

  /** The key that has been idle longest. */
  synchronized @Nullable PooledKey take() {
    PooledKey key = oldest;
    if (key != null) {
      oldest = key.next;
      newest = oldest == null ? null : newest;
      key.next = null;
      idle--;
    }
    return key;
  }

  /** The same with a new tag; null if the first few have none. */
  synchronized @Nullable PooledKey takeRetagged(int tries) {
    for (int left = Math.min(tries, idle); left > 0; left--) {
      PooledKey key = requireNonNull(take());
      if (key.retag()) {
        return key;
      }
      put(key);
    }
    return null;
  }

  synchronized void put(PooledKey key) {
    if (newest == null) {
      oldest = key;
    } else {
      newest.next = key;
    }
    newest = key;
    idle++;
  }

  /** Keeps a key, or destroys it if too many are idle. */
  void giveBack(PooledKey key) {
    if (!putIfRoom(key)) {
      key.destroy();
    }
  }

  /** Gives the idle keys back to the device, and says whether there were any. */
  boolean trim() {
    boolean any = false;
    for (PooledKey key; (key = take()) != null; any = true) {
      try {
        key.destroy();
      } catch (Throwable e) {
        put(key);
        throw e;
      }
    }
    return any;
  }

  private synchronized boolean putIfRoom(PooledKey key) {
    if (hasRoom()) {
      put(key);
      return true;
    }
    return false;
  }
}
