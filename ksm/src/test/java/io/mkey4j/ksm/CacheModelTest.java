package io.mkey4j.ksm;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;

import io.mkey4j.sim.SimulatedDevice;
import io.mkey4j.testkit.Mapping;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.internal.os.Libc;
import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import java.util.stream.Stream;
import net.jqwik.api.ForAll;
import net.jqwik.api.Property;

/**
 * Random operations against a list that is searched from end to end. Peers are trusted, so that
 * entries differ in all rights.
 */
class CacheModelTest {
  private static final List<Access> RIGHTS =
      List.of(Access.REMOTE_WRITE, Access.REMOTE_READ, Access.REMOTE_READ_WRITE);
  private static final int SPACE = 1 << 16;

  private record Region(long start, long end, Access access, int lkey) {
    boolean overlaps(long from, long to) {
      return start < to && from < end;
    }

    boolean serves(long from, long to, Access asked) {
      return start <= from && to <= end && access.equals(asked);
    }
  }

  @Property(seed = "3", tries = 40)
  void theCacheHitsMergesAndReleasesAsTheReferenceDoes(@ForAll long seed) {
    Random random = new Random(seed);
    SimulatedDevice device = SimulatedDevice.builder().build();
    List<Region> cached = new ArrayList<>();
    List<Lease> leases = new ArrayList<>();
    List<Lease> closed = new ArrayList<>();
    try (Mapping memory = Mapping.anonymous(2 * SPACE);
        KeyDomain domain =
            KeyDomain.on(
                device.protectionDomain(),
                Settings.defaults()
                    .with("cache.policy", "manual")
                    .with("ksm.trust_peers", "yes"))) {
      RegistrationCache cache = domain.cache();
      for (int step = 0; step < 400; step++) {
        long from = memory.address() + random.nextInt(SPACE);
        long to = from + 1 + random.nextInt(1 << random.nextInt(15));
        int choice = random.nextInt(10);
        if (choice < 3 && !cached.isEmpty()) {
          // Within an entry, so that most of these are hits that take no lock.
          Region known = cached.get(random.nextInt(cached.size()));
          long start = random.nextLong(known.start, known.end);
          leases.add(
              acquire(
                  cache,
                  cached,
                  start,
                  random.nextLong(start, known.end) + 1,
                  RIGHTS.get(random.nextInt(RIGHTS.size()))));
        } else if (choice < 5) {
          leases.add(acquire(cache, cached, from, to, RIGHTS.get(random.nextInt(RIGHTS.size()))));
        } else if (choice == 5) {
          cache.invalidate(from, to - from);
          cached.removeIf(region -> region.overlaps(from, to));
        } else if (!leases.isEmpty()) {
          closed.add(leases.remove(random.nextInt(leases.size())));
          closed.get(closed.size() - 1).close();
          Lease old = closed.get(random.nextInt(closed.size()));
          old.close();
          assertThatIllegalStateException().isThrownBy(old::lkey);
        }
        assertThat(cache.stats().bytes())
            .isEqualTo(
                cached.stream()
                    .mapToLong(region -> Libc.pageBytes(region.start, region.end - region.start))
                    .sum());
        assertThat(device.liveRegions())
            .isEqualTo(
                Stream.concat(cached.stream().map(Region::lkey), leases.stream().map(Lease::lkey))
                    .distinct()
                    .count());
        leases.forEach(
            lease -> device.readLocal(lease.lkey(), lease.iova() + lease.length() - 1, 1));
      }
    }
    assertThat(device.liveRegions()).isZero();
  }

  private static Lease acquire(
      RegistrationCache cache, List<Region> cached, long from, long to, Access access) {
    List<Integer> serving =
        cached.stream()
            .filter(region -> region.serves(from, to, access))
            .map(Region::lkey)
            .toList();
    long misses = cache.stats().misses();
    Lease lease = cache.acquire(from, to - from, access);
    assertThat(cache.stats().misses() - misses).isEqualTo(serving.isEmpty() ? 1 : 0);
    if (serving.isEmpty()) {
      List<Region> touched =
          cached.stream()
              .filter(old -> old.overlaps(from, to) && old.access.equals(access))
              .toList();
      long start = touched.stream().mapToLong(Region::start).reduce(from, Math::min);
      long end = touched.stream().mapToLong(Region::end).reduce(to, Math::max);
      Region made =
          end - start > 16 * Libc.pageBytes(from, to - from)
              ? new Region(from, to, access, lease.lkey())
              : new Region(start, end, access, lease.lkey());
      cached.removeIf(old -> made.serves(old.start, old.end, old.access));
      cached.add(made);
    } else {
      assertThat(serving).contains(lease.lkey());
    }
    return lease;
  }
}
