package io.mkey4j.cli.internal.device;

import static io.mkey4j.verbs.internal.os.LibcAbi.*;

import com.sun.management.OperatingSystemMXBean;
import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.ksm.ProgressListener;
import io.mkey4j.ksm.Registration;
import io.mkey4j.ksm.Request;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.internal.os.Libc;
import io.mkey4j.verbs.internal.util.Ranges;
import io.mkey4j.verbs.internal.util.SystemFiles;
import io.mkey4j.verbs.internal.util.Teardown;
import java.lang.management.ManagementFactory;
import java.nio.file.Path;

/** Untouched base pages that start at a chosen distance from a 1 GiB boundary. */
public final class HostMemory implements TestMemory {
  private final long reservation;
  private final long reserved;
  private final long address;

  /** The boundary makes the cuts the same on every run. */
  public HostMemory(long size, long offset) {
    long available = available();
    if (size > available) {
      throw new Failure(
          "%s cannot be pinned, because %s of memory is available: ask for less"
              .formatted(Sizes.format(size), Sizes.format(available)));
    }
    int flags = MAP_PRIVATE | MAP_ANONYMOUS;
    reserved = Sizes.GIB + offset + size;
    reservation = Libc.mmap(0, reserved, PROT_NONE, flags | MAP_NORESERVE, -1, 0);
    address = Ranges.roundDown(reservation + Sizes.GIB - 1, Sizes.GIB) + offset;
    long start = Ranges.roundDown(address, Libc.pageSize());
    try {
      Libc.mmap(start, address + size - start, PROT_READ | PROT_WRITE, flags | MAP_FIXED, -1, 0);
    } catch (Throwable e) {
      Teardown.undo(e, this::close);
      throw e;
    }
    // A kernel that refuses this has no huge pages to turn off.
    Libc.madvise(address, size, MADV_NOHUGEPAGE);
  }

  /** Faulting in more than this would end in the kernel killing a process, not in an error. */
  private static long available() {
    long limit =
        ManagementFactory.getPlatformMXBean(OperatingSystemMXBean.class).getTotalMemorySize();
    return SystemFiles.lines(Path.of("/proc/meminfo")).stream()
        .filter(line -> line.startsWith("MemAvailable:"))
        .mapToLong(line -> Long.parseLong(line.replaceAll("\\D", "")) << 10)
        .reduce(limit, Math::min);
  }

  @Override
  public String describe() {
    return "untouched " + Sizes.format(Libc.pageSize()) + " pages";
  }

  @Override
  public Registration register(KeyDomain domain, long size, ProgressListener progress) {
    return domain.register(
        Request.of(address, size, Access.REMOTE_READ_WRITE).reason("tool").progress(progress));
  }

  @Override
  public byte[] get(long at, int length) {
    byte[] bytes = new byte[length];
    Libc.view(at, length).get(bytes);
    return bytes;
  }

  @Override
  public void put(long at, byte[] bytes) {
    Libc.view(at, bytes.length).put(bytes);
  }

  @Override
  public long address() {
    return address;
  }

  @Override
  public void close() {
    Libc.munmap(reservation, reserved);
  }
}
