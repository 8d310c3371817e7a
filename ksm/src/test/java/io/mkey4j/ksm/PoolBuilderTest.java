package io.mkey4j.ksm;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;

import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.RdmaException.Reason;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.TreeMap;
import java.util.stream.LongStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

@Tag("contract")
class PoolBuilderTest extends OnRig {
  @Test
  void arenasStartSmallAndGrowToThePoolsOwnLimit() {
    BufferPool pool = domain(PLAIN).poolBuilder(RW).maxBytes(8 * MIB).build();
    closing(pool.take(100));
    assertThat(pool.stats().pinnedBytes()).isEqualTo(2 * MIB);

    assertThat(
            failure(
                Reason.LIMIT,
                () -> Stream.generate(() -> pool.take(64 * KIB)).limit(200).forEach(this::closing)))
        .hasMessageContaining("the pool's maxBytes is 8 MiB");
    assertThat(pool.stats().arenas()).isEqualTo(3);
    assertThat(pool.stats().liveBytes()).isGreaterThan(7 * MIB);
  }

  @Test
  void initialBytesServeBuffersOfAnySizeWithNoRegistration() {
    KeyDomain domain = domain(PLAIN);
    BufferPool pool = domain.poolBuilder(RW).initialBytes(40 * MIB).build();
    assertThat(pool.stats().pinnedBytes()).isEqualTo(40 * MIB);

    LongStream.of(1, 4096, MIB, 20 * MIB).forEach(length -> closing(pool.take(length)));

    assertThat(domain.stats().registrations()).isOne();
  }

  @Test
  void alignedBuffersNeverOverlapAndAllComeBack() {
    BufferPool pool = domain(PLAIN).pool(Access.LOCAL_WRITE);
    Random random = new Random(25);
    TreeMap<Long, PooledBuffer> open = new TreeMap<>();
    for (int i = 0; i < 2000; i++) {
      int alignment = 1 << random.nextInt(i % 100 == 0 ? 22 : 14);
      PooledBuffer buffer = pool.take(1 + random.nextInt(20_000), alignment);
      assertThat(buffer.address() % alignment).isZero();
      Map.Entry<Long, PooledBuffer> before = open.lowerEntry(buffer.address() + buffer.length());
      assertThat(before == null || before.getKey() + before.getValue().length() <= buffer.address())
          .isTrue();
      open.put(buffer.address(), buffer);
      if (open.size() > 50) {
        open.remove(List.copyOf(open.keySet()).get(random.nextInt(50))).close();
      }
    }
    assertThat(pool.stats().pinnedBytes()).isLessThanOrEqualTo(16 * MIB);
    open.values().forEach(PooledBuffer::close);
    pool.trim();
    assertThat(pool.stats().pinnedBytes()).isZero();
  }

  @Test
  void badOptionsAreNamedAndLeaveNothing() {
    KeyDomain domain = domain(PLAIN);
    Map.<String, Runnable>of(
            "maxBytes must", () -> domain.poolBuilder(RW).maxBytes(-1),
            "no room for", () -> domain.poolBuilder(RW).maxBytes(MIB).initialBytes(2 * MIB).build(),
            "no NUMA node 999", () -> domain.poolBuilder(RW).numaNode(999),
            "hugetlb page", () -> domain.poolBuilder(RW).hugetlb(4096),
            "power of two", () -> closing(domain.pool(RW)).take(8, 3000))
        .forEach(
            (words, call) ->
                assertThatIllegalArgumentException()
                    .isThrownBy(call::run)
                    .withMessageContaining(words));
    assertThat(domain.stats().pinnedBytes()).isZero();
  }
}
