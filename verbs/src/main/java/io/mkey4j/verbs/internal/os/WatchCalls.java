package io.mkey4j.verbs.internal.os;

import com.sun.jna.Native;
import io.mkey4j.verbs.internal.ffi.Library;

/** The libc calls under userfaultfd and its reader. Pointers are {@code long}s. */
final class WatchCalls {
  static final Library LIBRARY = Library.libc(() -> WatchCalls.class);

  private WatchCalls() {}

  static native long syscall(long number, long argument);

  static native int ioctl(int fd, long request, long argument);

  static native int ioctl(int fd, long request, long[] argument);

  static native int pipe2(int[] ends, int flags);

  static native int poll(long[] descriptors, long count, int millis);

  static native long read(int fd, byte[] into, long length);

  static native int getcontext(long context);

  static native int sigfillset(long set);

  /** A {@code struct pollfd} that waits for input. */
  static long forInput(int fd) {
    return fd | (long) WatchAbi.POLLIN << (WatchAbi.POLL_EVENTS * Byte.SIZE);
  }

  static long check(long result, String call) {
    if (result < 0) {
      throw Errno.failure(call, Native.getLastError());
    }
    return result;
  }
}
