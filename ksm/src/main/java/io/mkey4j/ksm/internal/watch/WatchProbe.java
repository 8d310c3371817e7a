package io.mkey4j.ksm.internal.watch;

import io.mkey4j.ksm.internal.lifecycle.Waits;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.internal.os.Errno;
import io.mkey4j.verbs.internal.os.Libc;
import io.mkey4j.verbs.internal.os.LibcAbi;
import io.mkey4j.verbs.internal.os.NativeLoop;
import io.mkey4j.verbs.internal.os.Pagemap;
import io.mkey4j.verbs.internal.os.Userfaultfd;
import io.mkey4j.verbs.internal.util.SystemFiles;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;
import java.util.function.BooleanSupplier;
import org.jspecify.annotations.Nullable;

/** Tries whether this host can watch memory. It leaves nothing behind. */
public final class WatchProbe {
  private static final int PATIENCE_MILLIS = 10_000;
  private static final int CHANGES = 2;

  private WatchProbe() {}

  /** What stands in the way, with the remedy where there is one; empty if nothing. */
  public static Optional<String> obstacle() {
    try {
      return NativeLoop.obstacle().or(WatchProbe::tryKernel);
    } catch (RdmaException e) {
      return Optional.of(
          e.getMessage()
              + switch (e.errno()) {
                case LibcAbi.EPERM, LibcAbi.ENOSYS ->
                    "; in a container, use a seccomp profile that allows userfaultfd";
                case LibcAbi.EINVAL -> "; it needs Linux 5.15 or later";
                default -> "";
              });
    } catch (UncheckedIOException | LinkageError | OutOfMemoryError e) {
      return Optional.of(String.valueOf(e.getMessage()));
    }
  }

  private static Optional<String> tryKernel() {
    new Pagemap().close();
    long page = Libc.mapAnonymous(Libc.pageSize());
    List<Discarder> discarders = new ArrayList<>();
    try (Userfaultfd kernel = new Userfaultfd()) {
      int errno = kernel.register(page, page + Libc.pageSize());
      if (errno != 0) {
        throw Errno.failure("UFFDIO_REGISTER", errno);
      }
      try {
        return countsChanges(kernel, page, discarders)
            ? Optional.empty()
            : Optional.of(
                "the kernel did not show two changes to watched memory as under way; it needs Linux"
                    + " 5.15 or later");
      } finally {
        // A child process that is just starting may hold the descriptor, so closing is not enough.
        kernel.unregister(page, page + Libc.pageSize());
      }
    } finally {
      discarders.forEach(Waits::join);
      Libc.munmap(page, Libc.pageSize());
    }
  }

  // Before Linux 5.15 the first of two changes to end made the kernel forget the other. A kernel
  // that lacks the ioctl would also seem quiet for ever.
  private static boolean countsChanges(Userfaultfd kernel, long page, List<Discarder> discarders) {
    for (int i = 0; i < CHANGES; i++) {
      discarders.add(new Discarder(page));
      discarders.get(i).start();
    }
    if (!soon(() -> discarders.stream().allMatch(Discarder::isBlocked))) {
      return false;
    }
    for (int left = CHANGES - 1; left >= 0; left--) {
      long running = left;
      if (kernel.isQuiet()
          || !kernel.discardEvent(PATIENCE_MILLIS)
          || !soon(() -> discarders.stream().filter(Thread::isAlive).count() == running)) {
        return false;
      }
    }
    return kernel.isQuiet();
  }

  private static boolean soon(BooleanSupplier condition) {
    long deadline = System.nanoTime() + TimeUnit.MILLISECONDS.toNanos(PATIENCE_MILLIS);
    while (!condition.getAsBoolean()) {
      if (System.nanoTime() - deadline > 0) {
        return false;
      }
      LockSupport.parkNanos(200_000);
    }
    return true;
  }

  /** Discards a watched page, which blocks until the event is read. */
  private static final class Discarder extends Thread {
    private final long page;
    private volatile @Nullable Path task;

    Discarder(long page) {
      super("mkey4j-watch-probe");
      this.page = page;
      setDaemon(true);
    }

    @Override
    public void run() {
      try {
        task = Path.of("/proc/thread-self").toRealPath();
      } catch (IOException hidden) {
        return;
      }
      Libc.madvise(page, Libc.pageSize(), LibcAbi.MADV_DONTNEED);
    }

    // A kernel without symbols does not say where a thread waits. This wait then shows as state D.
    boolean isBlocked() {
      Path folder = task;
      return folder != null
          && SystemFiles.lines(folder.resolve("wchan")).stream()
              .anyMatch(
                  function ->
                      function.startsWith("userfaultfd")
                          || (function.equals("0") && isInDiskSleep(folder)));
    }

    private static boolean isInDiskSleep(Path task) {
      return SystemFiles.lines(task.resolve("status")).stream()
          .anyMatch(line -> line.startsWith("State:\tD"));
    }
  }
}
