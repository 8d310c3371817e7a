package io.mkey4j.stress;

import static java.util.Objects.requireNonNull;

import com.sun.jna.Native;
import com.sun.jna.NativeLibrary;
import io.mkey4j.ksm.CacheStats;
import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.ksm.Lease;
import io.mkey4j.ksm.RegistrationCache;
import io.mkey4j.ksm.Settings;
import io.mkey4j.testkit.Rig;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.internal.os.BufferAddress;
import io.mkey4j.verbs.internal.os.Errno;
import io.mkey4j.verbs.internal.os.Libc;
import io.mkey4j.verbs.internal.os.LibcAbi;
import io.mkey4j.verbs.internal.seam.Peer;
import java.lang.ref.Reference;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.TreeMap;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.atomic.LongAdder;
import java.util.concurrent.locks.LockSupport;
import java.util.function.Consumer;
import java.util.stream.IntStream;
import java.util.stream.LongStream;
import java.util.stream.Stream;

/**
 * Sends from memory that is constantly freed and reused, under constant collections and safepoints,
 * and reads each send back as a peer. The stand-in really pins, so a stale key shows old bytes.
 *
 * <p>Its arguments are a cache policy and the seconds to run. Under {@code watched} no send may be
 * stale and no thread may hang. Under {@code manual}, which nobody invalidates here, every way of
 * freeing must give a stale send, or the test could not have seen one.
 */
public final class Torture {
  private static final int THREADS = 4;
  private static final int PAGE = 4096;
  private static final int MADV_FREE = 8;
  private static final int MREMAP_MAYMOVE_FIXED = 3;
  private static final int M_MMAP_THRESHOLD = -3;

  private final RegistrationCache cache;
  private final Peer peer;
  private final AtomicLong stamps = new AtomicLong();
  private final Map<String, LongAdder> stale = new ConcurrentHashMap<>();
  private final Map<String, Consumer<Turn>> ways =
      new TreeMap<>(
          Map.of(
              "munmap",
              this::unmap,
              "madvise",
              this::discard,
              "MAP_FIXED",
              this::replace,
              "mremap",
              this::move,
              "realloc",
              this::reallocate,
              "free",
              this::trim,
              "allocateDirect",
              this::collect));
  private volatile boolean stopped;

  /** One use of memory. The arena is the thread's own. */
  private record Turn(String way, long arena, int size) {}

  private Torture(RegistrationCache cache, Peer peer) {
    this.cache = cache;
    this.peer = peer;
  }

  public static void main(String[] arguments) throws Exception {
    // The threshold would otherwise rise until malloc unmaps nothing.
    libc("mallopt", M_MMAP_THRESHOLD, 128 << 10);
    Settings settings =
        Settings.defaults()
            .withStrict("cache.policy", arguments[0])
            .withStrict("cache.max_regions", "256");
    boolean watched = settings.get("cache.policy").equals("watched");
    try (Rig rig = Rig.open();
        KeyDomain domain = KeyDomain.on(rig.pd(), settings)) {
      Torture torture = new Torture(domain.cache(), rig.peer());
      long collections = torture.run(Duration.ofSeconds(Long.parseLong(arguments[1])));
      CacheStats stats = domain.cache().stats();
      System.out.printf(
          "%s: %s hits, %s misses, %s entries found stale, %s collections; stale sends: %s%n",
          arguments[0],
          stats.hits(),
          stats.misses(),
          stats.stale(),
          collections,
          new TreeMap<>(torture.stale));
      boolean right =
          watched
              ? torture.stale.isEmpty() && stats.hits() > 0 && stats.stale() > 0
              : torture.stale.keySet().equals(torture.ways.keySet());
      if (!right) {
        throw new AssertionError("that is not the outcome that this policy must have");
      }
    }
  }

  private long run(Duration time) throws InterruptedException, ExecutionException {
    ExecutorService threads = Executors.newFixedThreadPool(THREADS);
    List<Future<?>> senders =
        Stream.<Future<?>>generate(() -> threads.submit(this::keepSending)).limit(THREADS).toList();
    threads.shutdown();
    long collections = 0;
    for (long start = System.nanoTime();
        System.nanoTime() - start < time.toNanos();
        collections++) {
      System.gc();
      for (int dump = 0; dump < 10; dump++) {
        Thread.getAllStackTraces();
        LockSupport.parkNanos(2_000_000);
      }
    }
    stopped = true;
    if (!threads.awaitTermination(1, TimeUnit.MINUTES)) {
      System.err.println("a sender hangs");
      Runtime.getRuntime().halt(1);
    }
    for (Future<?> sender : senders) {
      sender.get();
    }
    return collections;
  }

  private void keepSending() {
    long arena = Libc.mapAnonymous(1 << 20);
    List<String> names = List.copyOf(ways.keySet());
    for (Random random = ThreadLocalRandom.current(); !stopped; ) {
      String way = names.get(random.nextInt(names.size()));
      requireNonNull(ways.get(way)).accept(new Turn(way, arena, (64 << 10) << random.nextInt(3)));
    }
  }

  private void unmap(Turn turn) {
    long address = Libc.mapAnonymous(turn.size);
    send(turn, address, turn.size);
    Libc.munmap(address, turn.size);
  }

  private void discard(Turn turn) {
    send(turn, turn.arena, turn.size);
    Libc.madvise(
        turn.arena + turn.size / 2,
        PAGE,
        ThreadLocalRandom.current().nextBoolean() ? LibcAbi.MADV_DONTNEED : MADV_FREE);
  }

  private void replace(Turn turn) {
    long address = turn.arena + (512 << 10);
    send(turn, address, turn.size);
    Libc.mmap(
        address + turn.size - PAGE,
        PAGE,
        LibcAbi.PROT_READ | LibcAbi.PROT_WRITE,
        LibcAbi.MAP_PRIVATE | LibcAbi.MAP_ANONYMOUS | LibcAbi.MAP_FIXED,
        -1,
        0);
  }

  private void move(Turn turn) {
    long size = turn.size;
    long address = Libc.mapAnonymous(size);
    send(turn, address, turn.size);
    long moved = libc("mremap", address, size, size, MREMAP_MAYMOVE_FIXED, Libc.mapAnonymous(size));
    if (moved == -1) {
      throw Errno.failure("mremap", Native.getLastError());
    }
    send(turn, moved, turn.size);
    Libc.munmap(moved, size);
  }

  private void reallocate(Turn turn) {
    long address = Native.malloc(turn.size);
    send(turn, address, turn.size);
    address = libc("realloc", address, 2L * turn.size);
    send(turn, address, 2 * turn.size);
    Native.free(address);
  }

  // Freeing these makes glibc trim the thread's arena.
  private void trim(Turn turn) {
    long[] blocks = LongStream.generate(() -> Native.malloc(100_000)).limit(4).toArray();
    LongStream.of(blocks).forEach(address -> send(turn, address, 100_000));
    LongStream.of(blocks).forEach(Native::free);
  }

  private void collect(Turn turn) {
    ByteBuffer buffer = ByteBuffer.allocateDirect(turn.size);
    try {
      send(turn, BufferAddress.of(buffer), turn.size);
    } finally {
      Reference.reachabilityFence(buffer);
    }
  }

  private void send(Turn turn, long address, int length) {
    ByteBuffer memory = Libc.view(address, length).order(ByteOrder.BIG_ENDIAN);
    int[] samples = {0, length / 2, length - Long.BYTES};
    for (int repeat = 0; repeat < 3; repeat++) {
      long stamp = stamps.incrementAndGet();
      IntStream.of(samples).forEach(offset -> memory.putLong(offset, stamp));
      try (Lease lease = cache.acquire(address, length, Access.REMOTE_READ_WRITE)) {
        if (IntStream.of(samples)
            .anyMatch(
                offset ->
                    ByteBuffer.wrap(peer.read(lease.rkey(), address + offset, Long.BYTES)).getLong()
                        != stamp)) {
          stale.computeIfAbsent(turn.way, unused -> new LongAdder()).increment();
        }
      }
    }
  }

  private static long libc(String function, Object... arguments) {
    return NativeLibrary.getProcess().getFunction(function).invokeLong(arguments);
  }
}
