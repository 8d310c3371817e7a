package io.mkey4j.testkit;

import static io.mkey4j.verbs.internal.os.LibcAbi.*;

import com.sun.jna.Native;
import com.sun.jna.NativeLibrary;
import io.mkey4j.verbs.internal.os.Errno;
import io.mkey4j.verbs.internal.os.Libc;
import io.mkey4j.verbs.internal.util.Ranges;
import io.mkey4j.verbs.internal.util.SystemFiles;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.Map;
import java.util.SplittableRandom;
import java.util.TreeMap;
import java.util.function.Consumer;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** Memory outside the heap for a test. Offsets count from its start. */
public final class Mapping implements AutoCloseable {
  private static final long ALIGNMENT = 2 << 20;
  private static final int ANONYMOUS = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
  private static final Pattern RANGE = Pattern.compile("([0-9a-f]+)-([0-9a-f]+) ");
  private static final int STEP = 1 << 20;

  private final long address;
  private final long length;
  // Start to end of what is still ours: the JVM may map something of its own into a hole.
  private final TreeMap<Long, Long> parts = new TreeMap<>();

  private Mapping(long address, long length) {
    this.address = address;
    this.length = length;
    parts.put(0L, Ranges.roundUp(length, Libc.pageSize()));
  }

  /** Untouched, writable small pages that start on a 2 MiB boundary. No swap is reserved. */
  public static Mapping anonymous(long length) {
    Ranges.checkLength(length);
    long size = Ranges.roundUp(length, Libc.pageSize());
    long reserved = Libc.mmap(0, size + ALIGNMENT, PROT_NONE, ANONYMOUS, -1, 0);
    long start = Ranges.roundUp(reserved, ALIGNMENT);
    if (start > reserved) {
      Libc.munmap(reserved, start - reserved);
    }
    Libc.munmap(start + size, reserved + ALIGNMENT - start);
    Mapping mapping = new Mapping(start, length);
    mapping.remap();
    return mapping;
  }

  /** The whole of a file, shared and read-only. */
  public static Mapping readOnlyFile(Path file) {
    int fd = libc("open", file.toString(), O_RDONLY | O_CLOEXEC);
    try {
      long length = Files.size(file);
      return new Mapping(Libc.mmap(0, length, PROT_READ, MAP_PRIVATE, fd, 0), length);
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    } finally {
      libc("close", fd);
    }
  }

  public long address() {
    return address;
  }

  public long length() {
    return length;
  }

  public byte[] get(long offset, int n) {
    byte[] bytes = new byte[n];
    view(offset, n).get(bytes);
    return bytes;
  }

  public void put(long offset, byte[] bytes) {
    view(offset, bytes.length).put(bytes);
  }

  public void fill(byte value) {
    fillWith(block -> Arrays.fill(block, value));
  }

  /** Fills with bytes that depend only on the seed. */
  public void fillRandom(long seed) {
    fillWith(new SplittableRandom(seed)::nextBytes);
  }

  /** Puts fresh, untouched, writable pages at the same address. Holes stay holes. */
  public synchronized void remap() {
    parts.forEach(
        (start, end) -> {
          Libc.mmap(
              address + start, end - start, PROT_READ | PROT_WRITE, ANONYMOUS | MAP_FIXED, -1, 0);
          // Only a kernel with no huge pages refuses this.
          Libc.madvise(address + start, end - start, MADV_NOHUGEPAGE);
        });
  }

  /** {@code mprotect}, with {@code PROT_*} flags. */
  public synchronized void protect(long offset, long length, int prot) {
    partHolding(offset, length);
    libc("mprotect", address + offset, length, prot);
  }

  /** Unmaps the pages of a part that starts on a page boundary. */
  public synchronized void punchHole(long offset, long length) {
    Map.Entry<Long, Long> part = partHolding(offset, length);
    Libc.munmap(address + offset, length);
    long end = Ranges.roundUp(offset + length, Libc.pageSize());
    parts.remove(part.getKey());
    if (part.getKey() < offset) {
      parts.put(part.getKey(), offset);
    }
    if (end < part.getValue()) {
      parts.put(end, part.getValue());
    }
  }

  /** How many bytes lie in mappings with one of the {@code VmFlags} of {@code /proc/self/smaps}. */
  public long bytesWithFlag(String flag) {
    long total = 0;
    long overlap = 0;
    for (String line : SystemFiles.lines(Path.of("/proc/self/smaps"))) {
      Matcher range = RANGE.matcher(line);
      if (range.lookingAt()) {
        overlap =
            Math.min(Long.parseUnsignedLong(range.group(2), 16), address + length)
                - Math.max(Long.parseUnsignedLong(range.group(1), 16), address);
      } else if (line.startsWith("VmFlags:") && line.contains(" " + flag + " ")) {
        total += Math.max(overlap, 0);
      }
    }
    return total;
  }

  @Override
  public synchronized void close() {
    parts.forEach((start, end) -> Libc.munmap(address + start, end - start));
    parts.clear();
  }

  private void fillWith(Consumer<byte[]> source) {
    byte[] block = new byte[(int) Math.min(STEP, length)];
    for (long offset = 0; offset < length; offset += STEP) {
      int n = (int) Math.min(STEP, length - offset);
      source.accept(block);
      view(offset, n).put(block, 0, n);
    }
  }

  private ByteBuffer view(long offset, int n) {
    partHolding(offset, n);
    return Libc.view(address + offset, n);
  }

  private synchronized Map.Entry<Long, Long> partHolding(long offset, long n) {
    Ranges.checkPart(offset, n, length);
    Map.Entry<Long, Long> part = parts.floorEntry(offset);
    if (part == null || offset + n > part.getValue()) {
      throw new IllegalStateException(
          "%s bytes at offset %s are no longer mapped".formatted(n, offset));
    }
    return part;
  }

  /** Calls libc, and throws if the result is negative. */
  public static int libc(String function, Object... arguments) {
    int result = NativeLibrary.getInstance("c").getFunction(function).invokeInt(arguments);
    if (result < 0) {
      int errno = Native.getLastError();
      throw Errno.failure(function + Arrays.toString(arguments), errno);
    }
    return result;
  }
}
