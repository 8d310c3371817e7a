package io.mkey4j.verbs;

import io.mkey4j.verbs.internal.os.LibcAbi;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/** A library, the kernel or the device refused. The message says what was tried and what to do. */
@SuppressWarnings("exports") // Users compile without JSpecify.
public class RdmaException extends RuntimeException {
  private static final long serialVersionUID = 1;
  // The rdma cgroup answers EAGAIN, and so does mlx5 when firmware has no resources; an id table
  // that is full answers ENOSPC or EBUSY.
  private static final Set<Integer> SHORTAGES =
      Set.of(LibcAbi.ENOMEM, LibcAbi.EAGAIN, LibcAbi.ENOSPC, LibcAbi.EBUSY);
  // Firmware's other status for it, "limit exceeded", comes as OUT_OF_KEYS.
  private static final int NO_RESOURCES = 0xf;

  /** What went wrong, as far as it is known. Later releases may add values. */
  public enum Reason {
    /** A native library, kernel support or any usable device is missing. */
    UNAVAILABLE,
    /** No device has the name that was asked for. */
    NO_SUCH_DEVICE,
    /** The process may not open the device. */
    PERMISSION,
    /** The device lacks a capability. */
    UNSUPPORTED,
    /** The process's limit on locked memory is too low. */
    MEMLOCK,
    /** The device has no key left. */
    OUT_OF_KEYS,
    /** The memory is not mapped, or not with the protection that the rights need. */
    BAD_ADDRESS,
    /** One key on this device cannot cover the range. */
    TOO_LARGE,
    /** Firmware refused a DevX command: see {@link #status} and {@link #syndrome}. */
    FIRMWARE,
    /**
     * The registration was cancelled or its thread interrupted, or a request was dropped after an
     * earlier one failed.
     */
    CANCELLED,
    /** The card refused an access through a key. */
    ACCESS_REFUSED,
    /** A GPU's driver refused a call; the message has the vendor's error. */
    GPU_DRIVER,
    /** A token's exporter has gone, closed the export or freed the memory. */
    STALE_TOKEN,
    /** A wait ran out. */
    TIMEOUT,
    /** The cause is not known: see {@link #errno} and the message. */
    UNKNOWN,
    /** A limit of the settings or the container, which the message names, leaves no room. */
    LIMIT,
    /** The device was removed or reset. Close all that was made on it, and open it again. */
    DEVICE_LOST,
    /** The peer had posted no receive for a message. */
    NO_RECEIVE
  }

  private final Reason reason;
  private final int errno;
  private final int status;
  private final int syndrome;

  /** A failure with no errno. */
  public RdmaException(Reason reason, String message) {
    this(reason, message, 0, 0, 0, null);
  }

  /** A failure with its native codes; each is 0 where there is none. */
  public RdmaException(
      Reason reason,
      String message,
      int errno,
      int status,
      int syndrome,
      @Nullable Throwable cause) {
    super(message, cause);
    this.reason = reason;
    this.errno = errno;
    this.status = status;
    this.syndrome = syndrome;
  }

  /** The kind of failure. */
  public Reason reason() {
    return reason;
  }

  /** The errno of the failed call, or 0. */
  public int errno() {
    return errno;
  }

  /** The status of a DevX command that firmware refused, or 0. */
  public int status() {
    return status;
  }

  /** Firmware's opaque code for the refusal, or 0. Report it; never branch on it. */
  public int syndrome() {
    return syndrome;
  }

  /**
   * Whether the answer is one that a lack of room gives: of memory, locked memory, keys, or under a
   * limit. The call may then succeed once something has been released.
   */
  public boolean isShortage() {
    return reason == Reason.LIMIT
        || reason == Reason.MEMLOCK
        || reason == Reason.OUT_OF_KEYS
        || SHORTAGES.contains(errno)
        || status == NO_RESOURCES;
  }
}
