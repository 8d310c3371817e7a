package io.mkey4j.ksm.internal.budget;

import io.mkey4j.ksm.Budget;
import io.mkey4j.ksm.internal.settings.Values;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.internal.seam.Shortage;
import java.util.concurrent.atomic.AtomicLong;

/** The host memory that the process has registered, for {@code ksm.max_bytes}. */
public final class RegisteredBytes {
  private final AtomicLong registered = new AtomicLong();

  RegisteredBytes() {}

  /**
   * Counts the bytes until they are released.
   *
   * @throws RdmaException with {@code LIMIT} if evicting does not bring the sum down to {@code max}
   */
  public void hold(long bytes, long max) {
    // Idle entries measure that shortage as this does, in pinned bytes.
    if (bytes > max
        || (take(bytes, max) > 0
            && !ProcessBudget.makeRoom(Shortage.MEMLOCK, () -> take(bytes, max)))) {
      throw new RdmaException(
          RdmaException.Reason.LIMIT,
          "%s bytes cannot be pinned, because ksm.max_bytes is %s and the process has %s registered. Close something, or raise that setting"
              .formatted(bytes, Values.formatSize(max), registered.get()));
    }
  }

  public void release(long bytes) {
    registered.addAndGet(-bytes);
  }

  Budget.Limit figures(long max) {
    long held = registered.get();
    return new ProcessBudget.Figures(
        "ksm.max_bytes", max, held, max == Long.MAX_VALUE ? max : Math.max(0, max - held));
  }

  /** Counts the bytes, or gives how many are too many. */
  private long take(long bytes, long max) {
    return registered.getAndUpdate(now -> now <= max - bytes ? now + bytes : now) - (max - bytes);
  }
}
