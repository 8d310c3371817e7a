package io.mkey4j.ksm.internal.key;

import io.mkey4j.ksm.internal.lifecycle.Resource;
import io.mkey4j.ksm.internal.observe.KeyLog;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.MemoryKey;
import io.mkey4j.verbs.internal.util.Iovas;
import java.time.Duration;
import org.jspecify.annotations.Nullable;

/** A key that its domain tracks until it is closed. */
public abstract class TrackedKey extends Resource implements MemoryKey {
  private final @Nullable String reason;
  private final long madeAt = System.nanoTime();
  private final long iova;
  private final long length;
  private final Access access;
  private final int lkey;
  private final int rkey;

  protected TrackedKey(
      @Nullable String reason, long iova, long length, Access access, int lkey, int rkey) {
    this.reason = reason;
    this.iova = iova;
    this.length = length;
    this.access = access;
    this.lkey = lkey;
    this.rkey = rkey;
  }

  /** Throws unless a key with these rights has an rkey. */
  public static void checkRemote(Access access) {
    if (!access.isRemote()) {
      throw new IllegalStateException(
          "a key with " + access + " has no rkey: ask for a remote right");
    }
  }

  public final @Nullable String reason() {
    return reason;
  }

  public Duration age() {
    return Duration.ofNanos(System.nanoTime() - madeAt);
  }

  /** What it is, for people. */
  protected abstract String kind();

  @Override
  public final long iova() {
    return iova;
  }

  @Override
  public final long length() {
    return length;
  }

  @Override
  public final Access access() {
    return access;
  }

  @Override
  public int lkey() {
    checkOpen();
    return lkey;
  }

  @Override
  public final int rkey() {
    checkOpen();
    checkRemote(access);
    return rkey;
  }

  @Override
  public final String toString() {
    return "%s[reason=%s iova=%s length=%s access=%s]"
        .formatted(kind(), KeyLog.field(reason), Iovas.shown(iova), length, access);
  }
}
