package io.mkey4j.stress;

import static java.util.Objects.requireNonNull;

import com.sun.jna.NativeLibrary;
import com.sun.jna.Structure;
import io.mkey4j.testkit.Heap;
import io.mkey4j.verbs.internal.util.SystemFiles;
import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;

/** What the process holds, once the garbage collector has had its turn. */
record Footprint(long descriptors, long threads, long mappings, long nativeBytes, long heapBytes) {
  // The JVM and glibc keep some stacks, arenas and compiled code. Over a million operations, a
  // leak of 4 bytes in each, or of one mapping in 10,000, would still show.
  private static final long SPARE_MAPPINGS = 64;
  private static final long SPARE_BYTES = 3 << 20;

  /** {@code struct mallinfo2}. */
  @Structure.FieldOrder("words")
  public static final class MallocInfo extends Structure implements Structure.ByValue {
    private static final int MAPPED_BYTES = 4;
    private static final int USED_BYTES = 7;

    public final long[] words = new long[10];
  }

  static Footprint measure() throws IOException, InterruptedException {
    // Views are unmapped after a collection, and the thread that does it ends a second later.
    for (int round = 0; round < 100 && (round < 2 || ownThreads() > 0); round++) {
      System.gc();
      Thread.sleep(100);
    }
    // HotSpot frees its compiler's spare arenas every 5 seconds. Counted in, they would hide a
    // leak.
    Thread.sleep(5500);
    MallocInfo malloc =
        (MallocInfo)
            NativeLibrary.getInstance("c")
                .getFunction("mallinfo2")
                .invoke(MallocInfo.class, new Object[0]);
    return new Footprint(
        countDescriptors(),
        ownThreads(),
        SystemFiles.lines(Path.of("/proc/self/maps")).stream()
            .filter(line -> !line.contains("io_uring"))
            .count(),
        malloc.words[MallocInfo.MAPPED_BYTES] + malloc.words[MallocInfo.USED_BYTES],
        Heap.live());
  }

  void checkAgainst(Footprint before) {
    if (descriptors != before.descriptors
        || threads != 0
        || mappings > before.mappings + SPARE_MAPPINGS
        || nativeBytes > before.nativeBytes + SPARE_BYTES
        || heapBytes > before.heapBytes + SPARE_BYTES) {
      throw new AssertionError("something leaked: " + before + " became " + this);
    }
  }

  private static long ownThreads() {
    return Thread.getAllStackTraces().keySet().stream()
        .filter(thread -> thread.getName().startsWith("mkey4j-"))
        .count();
  }

  // The stand-in keeps its rings for the life of the process.
  private static long countDescriptors() throws IOException {
    long count = 0;
    for (File fd : requireNonNull(new File("/proc/self/fd").listFiles())) {
      if (Files.isSymbolicLink(fd.toPath())
          && !Files.readSymbolicLink(fd.toPath()).toString().contains("io_uring")) {
        count++;
      }
    }
    return count;
  }
}
