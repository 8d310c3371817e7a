package io.mkey4j.verbs.internal.os;

import static io.mkey4j.verbs.internal.os.WatchAbi.*;

import com.sun.jna.Native;

/**
 * A descriptor on which the kernel reports that registered pages are unmapped, moved or discarded.
 * Whoever causes an event waits until it is read. Nothing is ever write-protected, so no fault is
 * delivered. Safe across threads.
 */
public final class Userfaultfd implements AutoCloseable {
  final int fd;
  private final long zeros;

  /** Throws if the kernel or a sandbox refuses. */
  public Userfaultfd() {
    WatchCalls.LIBRARY.require();
    fd = (int) WatchCalls.check(WatchCalls.syscall(SYS_USERFAULTFD, OPEN_FLAGS), "userfaultfd");
    try {
      WatchCalls.check(
          WatchCalls.ioctl(fd, API, new long[] {API_VERSION, FEATURES, 0}), "UFFDIO_API");
      zeros = Libc.mapAnonymous(Libc.pageSize());
    } catch (Throwable e) {
      Libc.close(fd);
      throw e;
    }
  }

  /** Starts to report on whole pages. Returns 0 or the errno. */
  public int register(long start, long end) {
    long[] argument = {start, end - start, 0, 0};
    argument[REGISTER_MODE / Long.BYTES] = MODE_WP;
    return WatchCalls.ioctl(fd, REGISTER, argument) == 0 ? 0 : Native.getLastError();
  }

  /** Stops that. The kernel refuses if nothing is mapped there any more, which is as good. */
  public void unregister(long start, long end) {
    WatchCalls.ioctl(fd, UNREGISTER, new long[] {start, end - start});
  }

  /**
   * Whether no change to a registered range is under way. The kernel counts one from before its
   * address can be reused until after its event is read, and meanwhile answers {@code EAGAIN}
   * before it looks at the argument. This one is an empty range, which is otherwise {@code EINVAL}.
   */
  public boolean isQuiet() {
    return WatchCalls.ioctl(fd, WRITEPROTECT, zeros) != 0
        && Native.getLastError() == LibcAbi.EINVAL;
  }

  /** Reads and discards one event, and says whether one came in time. */
  public boolean discardEvent(int millis) {
    WatchCalls.poll(new long[] {WatchCalls.forInput(fd)}, 1, millis);
    return WatchCalls.read(fd, new byte[MESSAGE_SIZE], MESSAGE_SIZE) == MESSAGE_SIZE;
  }

  /** Also lets go of whoever waits for an event to be read. Call it once. */
  @Override
  public void close() {
    Libc.close(fd);
    Libc.munmap(zeros, Libc.pageSize());
  }
}
