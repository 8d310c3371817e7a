package io.mkey4j.verbs.internal.os;

import static io.mkey4j.verbs.internal.os.LibcAbi.*;

import io.mkey4j.verbs.RdmaException;

/** The one place that turns an errno into words. */
public final class Errno {
  private Errno() {}

  /** An undiagnosed failure of {@code call}, which names its arguments. */
  public static RdmaException failure(String call, int errno) {
    return failure(
        errno == EOPNOTSUPP ? RdmaException.Reason.UNSUPPORTED : RdmaException.Reason.UNKNOWN,
        call,
        errno);
  }

  public static RdmaException failure(RdmaException.Reason reason, String call, int errno) {
    return new RdmaException(reason, call + " failed with " + describe(errno), errno, 0, 0, null);
  }

  /** The same failure, now that more is known. */
  public static RdmaException explained(
      RdmaException failure, RdmaException.Reason reason, String message) {
    return new RdmaException(
        reason, message, failure.errno(), failure.status(), failure.syndrome(), failure);
  }

  public static String describe(int errno) {
    String name =
        switch (errno) {
          case EPERM -> "EPERM";
          case ENOENT -> "ENOENT";
          case EIO -> "EIO";
          case LibcAbi.ENXIO -> "ENXIO";
          case EBADF -> "EBADF";
          case EAGAIN -> "EAGAIN";
          case ENOMEM -> "ENOMEM";
          case EACCES -> "EACCES";
          case EFAULT -> "EFAULT";
          case EBUSY -> "EBUSY";
          case LibcAbi.ENODEV -> "ENODEV";
          case EINVAL -> "EINVAL";
          case EMFILE -> "EMFILE";
          case ENOSPC -> "ENOSPC";
          case ENOSYS -> "ENOSYS";
          case LibcAbi.ENOLINK -> "ENOLINK";
          case EPROTONOSUPPORT -> "EPROTONOSUPPORT";
          case EOPNOTSUPP -> "EOPNOTSUPP";
          case LibcAbi.ETIMEDOUT -> "ETIMEDOUT";
          case EREMOTEIO -> "EREMOTEIO";
          default -> null;
        };
    return name == null ? "errno " + errno : name + " (errno " + errno + ")";
  }
}
