package io.mkey4j.verbs.internal.seam;

import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.internal.os.Errno;
import io.mkey4j.verbs.internal.os.LibcAbi;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.function.BooleanSupplier;
import org.jspecify.annotations.Nullable;

/**
 * Whether a PD's device has been removed or reset. Linux then frees every object of the context,
 * and answers each call with {@code EIO} for good (core/uverbs_main.c, ib_uverbs_remove_one).
 * Between a crash of its firmware and that removal, mlx5 answers {@code ENOLINK} or {@code ENXIO}
 * (mlx5/core/cmd.c, mlx5_internal_err_ret_value and cmd_exec). Safe across threads.
 *
 * <p>It asks the device, and does not read the context's events: those may be the application's.
 */
public final class DeviceLoss {
  private final String device;
  private final BooleanSupplier answersAsLost;
  private final List<Runnable> listeners = new CopyOnWriteArrayList<>();
  private volatile boolean lost;

  /** {@code answersAsLost} makes a query that a working device never fails. */
  public DeviceLoss(String device, BooleanSupplier answersAsLost) {
    this.device = device;
    this.answersAsLost = answersAsLost;
  }

  /** Whether a lost device answers so. A working one may too, but not to a query. */
  public static boolean isSign(int errno) {
    return errno == LibcAbi.EIO || errno == LibcAbi.ENOLINK || errno == LibcAbi.ENXIO;
  }

  /** Throws if the loss is known. It costs one load. */
  public void check() {
    if (lost) {
      throw failure(null);
    }
  }

  /** Asks the device, and throws if it is lost. */
  public void checkNow() {
    if (probe()) {
      check();
    }
  }

  public boolean isKnown() {
    return lost;
  }

  /** Asks the device, unless the loss is known. */
  public boolean probe() {
    if (!lost && answersAsLost.getAsBoolean()) {
      lost = true;
      listeners.forEach(Runnable::run);
    }
    return lost;
  }

  /** As {@link Errno#failure}, unless the loss explains it. */
  public RdmaException failure(String call, int errno) {
    RdmaException refusal = Errno.failure(call, errno);
    return lost || (isSign(errno) && probe()) ? failure(refusal) : refusal;
  }

  /** Checks a call that returns its errno. */
  public void check(int errno, String call) {
    if (errno != 0) {
      throw failure(call, errno);
    }
  }

  /** The same for a call that frees something, which on a lost device is gone already. */
  public void checkFreed(int errno, String call) {
    // libmlx5 says EBUSY of what a queue pair still refers to, whose release the kernel refused.
    if (errno != 0 && !lost && !(isSign(errno) && probe())) {
      throw Errno.failure(call, errno);
    }
  }

  /** What every call gets once it is lost. */
  public RdmaException failure(@Nullable RdmaException cause) {
    return new RdmaException(
        RdmaException.Reason.DEVICE_LOST,
        device
            + " is lost: it was removed or reset, and its keys and connections are gone. Close them"
            + " and the domain, and open the device again",
        LibcAbi.EIO,
        0,
        0,
        cause);
  }

  /**
   * The listener runs on whichever thread finds the loss, perhaps more than once and under a lock.
   */
  public void addListener(Runnable listener) {
    listeners.add(listener);
  }

  public void removeListener(Runnable listener) {
    listeners.remove(listener);
  }
}
