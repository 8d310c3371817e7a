package io.mkey4j.ksm;

import static org.assertj.core.api.Assertions.assertThat;

import com.sun.jna.NativeLibrary;
import io.mkey4j.ksm.internal.cache.RegionCache;
import io.mkey4j.testkit.ChildJvm;
import io.mkey4j.testkit.LogCapture;
import io.mkey4j.testkit.Mapping;
import io.mkey4j.testkit.ProcessResult;
import io.mkey4j.testkit.Seccomp;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.internal.os.Libc;
import io.mkey4j.verbs.internal.os.LibcAbi;
import io.mkey4j.verbs.internal.os.Mappings;
import io.mkey4j.verbs.internal.os.Userfaultfd;
import java.util.List;
import java.util.concurrent.CountDownLatch;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** On the stand-in and Soft-RoCE, where a stale key really shows the old pages. */
@Tag("standin")
@Tag("softroce")
class WatchedCacheTest extends OnRig {
  private static final int PAGE = 4096;
  private static final Settings WATCHED = PLAIN.withStrict("cache.policy", "watched");
  // A lease's own region would show the new pages, whatever its entry holds.
  private static final Settings REMOTE = WATCHED.withStrict("ksm.trust_peers", "yes");

  private final Mapping memory = untouched(MIB);
  private final long base = memory.address();

  @ParameterizedTest
  @ValueSource(strings = {"MAP_FIXED", "MADV_DONTNEED", "mremap"})
  void memoryThatNobodyAnnouncedHitsUntilItsPagesGo(String how) {
    RegistrationCache cache = domain(REMOTE).cache();
    for (byte content = 1; content <= 3; content++) {
      memory.fill(content);
      for (int send = 0; send < 4; send++) {
        assertThat(firstByte(cache, 0, MIB)).isEqualTo(content);
      }
      switch (how) {
        case "MAP_FIXED" -> memory.remap();
        case "MADV_DONTNEED" -> Libc.madvise(base, PAGE, LibcAbi.MADV_DONTNEED);
        default -> libc("mremap", Libc.mapAnonymous(MIB), (long) MIB, (long) MIB, 3, base);
      }
    }
    assertThat(cache.stats().misses()).isEqualTo(3);
    assertThat(cache.stats().hits()).isEqualTo(9);
  }

  @Test
  void freedMemoryIsUnpinnedThoughNobodySends() {
    RegistrationCache cache = domain(WATCHED).cache();
    CountDownLatch stale = new CountDownLatch(1);
    cache.acquire(base, MIB, Access.LOCAL_WRITE).close();
    assertThat(rig().liveRegions()).isEqualTo(1);
    cache.addListener(event -> stale.countDown());
    memory.punchHole(PAGE, PAGE);
    await(stale);
    assertThat(rig().liveRegions()).isZero();
    assertThat(cache.stats().stale()).isEqualTo(1);
  }

  @Test
  void anIdleEntryLetsNoPeerIn() {
    RegistrationCache cache = domain(WATCHED).cache();
    List<Integer> keys;
    try (Lease lease = cache.acquire(base, MIB, RW)) {
      keys = List.of(lease.lkey(), lease.rkey());
    }
    assertThat(cache.stats().regions()).isEqualTo(1);
    keys.forEach(key -> assertRefused(() -> rig().peer().read(key, base, 1)));
  }

  @Test
  void aNewerEntryReplacesThoseThatItContains() {
    RegistrationCache cache = domain(REMOTE).cache();
    for (int pages = 1; pages <= 20; pages++) {
      firstByte(cache, 0, (long) pages * PAGE);
    }
    assertThat(cache.stats().regions()).isEqualTo(1);
  }

  @Test
  void rangesThatAreNoLongerWatchedLeaveTheirMappingWhole() {
    RegistrationCache cache = domain(WATCHED).cache();
    for (int at = 0; at < MIB; at += 2 * PAGE) {
      cache.acquire(base + at, PAGE, Access.LOCAL_WRITE).close();
    }
    assertThat(Mappings.overlapping(base, MIB).orElseThrow()).hasSizeGreaterThan(100);
    cache.flush();
    assertThat(Mappings.overlapping(base, MIB).orElseThrow()).hasSize(1);
  }

  @Test
  void watchedEntriesAreNeverMerged() {
    RegistrationCache cache = domain(REMOTE).cache();
    firstByte(cache, 0, 2 * PAGE);
    firstByte(cache, PAGE, 2 * PAGE);
    assertThat(cache.stats().merges()).isZero();
    assertThat(cache.stats().bytes()).isEqualTo(4 * PAGE);
  }

  @Test
  void aPageStaysWatchedWhileAnyDomainHasAnEntryOnIt() {
    RegistrationCache first = domain(REMOTE).cache();
    RegistrationCache second = domain(REMOTE).cache();
    memory.fill((byte) 1);
    firstByte(first, 0, 3 * PAGE);
    firstByte(second, PAGE + 8, 100);
    first.flush();
    assertThat(watchedPages()).isEqualTo(1);
    Libc.madvise(base + PAGE, PAGE, LibcAbi.MADV_DONTNEED);
    assertThat(firstByte(second, PAGE + 8, 100)).isZero();
    second.flush();
    assertThat(watchedPages()).isZero();
  }

  @Test
  void knownMemoryIsNotWatched() {
    RegistrationCache cache = domain(REMOTE).cache();
    firstByte(cache, 0, MIB);
    assertThat(watchedPages()).isEqualTo(MIB / PAGE);
    cache.attach(base, MIB, RW);
    firstByte(cache, 0, MIB);
    assertThat(watchedPages()).isZero();
    assertThat(rig().liveRegions()).isEqualTo(1);
  }

  @Test
  void sharedMemoryAndAnotherUserfaultfdsRangeAreNotKept() {
    RegistrationCache cache = domain(REMOTE).cache();
    Libc.mmap(
        base,
        PAGE,
        LibcAbi.PROT_READ | LibcAbi.PROT_WRITE,
        LibcAbi.MAP_SHARED | LibcAbi.MAP_ANONYMOUS | LibcAbi.MAP_FIXED,
        -1,
        0);
    firstByte(cache, 0, 2 * PAGE);
    try (Userfaultfd stranger = new Userfaultfd()) {
      assertThat(stranger.register(base + 8 * PAGE, base + 9 * PAGE)).isZero();
      firstByte(cache, 8 * PAGE, PAGE);
    }
    assertThat(rig().liveRegions()).isZero();
    assertThat(watchedPages()).isZero();

    firstByte(cache, 16 * PAGE, PAGE);
    assertThat(rig().liveRegions()).as("private memory beside them is kept").isEqualTo(1);
    assertThat(watchedPages()).isEqualTo(1);
  }

  @Test
  void anEventThatIsLostToAFullPipeStillInvalidates() {
    RegistrationCache cache = domain(REMOTE).cache();
    memory.fill((byte) 1);
    firstByte(cache, 0, PAGE);
    firstByte(cache, 2 * PAGE, PAGE);
    assertThat(cache.stats().regions()).as("entries that can go stale").isEqualTo(2);
    // The watcher's thread may be the one to report them, after our next send.
    CountDownLatch stale = new CountDownLatch(2);
    cache.addListener(
        event -> {
          if (event.kind() == CacheEvent.Kind.STALE) {
            stale.countDown();
          }
        });
    // The predicate runs under the cache's lock, which stops the events from being applied.
    ((RegionCache) cache)
        .dropStale(
            base,
            1,
            range -> {
              for (int event = 0; event < 2200; event++) {
                Libc.madvise(base + 2 * PAGE, PAGE, LibcAbi.MADV_DONTNEED);
              }
              return Libc.madvise(base, PAGE, LibcAbi.MADV_DONTNEED) != 0;
            });
    assertThat(firstByte(cache, 0, PAGE)).isZero();
    await(stale);
    assertThat(cache.stats().stale()).isEqualTo(2);
  }

  @Test
  void whereUserfaultfdIsForbiddenTheDomainActsAsKnownAndSaysWhyOnce() {
    ProcessResult result = ChildJvm.of(Sandboxed.class).run();
    assertThat(result.stdout())
        .as(result.stderr())
        .containsPattern("obstacle: userfaultfd failed with EPERM.*seccomp")
        .contains("kept: 0 0", "warnings: 1");
  }

  /** Forbids the call, as Docker's default profile does. */
  static final class Sandboxed {
    public static void main(String[] arguments) {
      Seccomp.forbid(323);

      System.out.println("obstacle: " + Features.probe(PLAIN).watchObstacle().orElse("none"));
      StringBuilder kept = new StringBuilder("kept:");
      try (LogCapture log = LogCapture.of(KeyDomain.class.getName(), org.slf4j.event.Level.WARN)) {
        for (int i = 0; i < 2; i++) {
          try (KeyDomain domain = KeyDomain.open(WATCHED)) {
            domain.cache().acquire(Libc.mapAnonymous(PAGE), PAGE, Access.LOCAL_WRITE).close();
            kept.append(' ').append(domain.stats().regions());
          }
        }
        System.out.println(
            kept
                + " warnings: "
                + log.lines().stream().filter(line -> line.contains("acts as known")).count());
      }
    }
  }

  private byte firstByte(RegistrationCache cache, long offset, long length) {
    try (Lease lease = cache.acquire(base + offset, length, RW)) {
      return read(lease, 0, 1)[0];
    }
  }

  private long watchedPages() {
    return memory.bytesWithFlag("uw") / PAGE;
  }

  private static void libc(String function, Object... arguments) {
    assertThat(NativeLibrary.getProcess().getFunction(function).invokeInt(arguments))
        .as(function)
        .isNotEqualTo(-1);
  }
}
