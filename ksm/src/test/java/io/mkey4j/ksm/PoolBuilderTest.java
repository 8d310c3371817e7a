package io.mkey4j.ksm;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;

import com.sun.nio.file.ExtendedOpenOption;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.RdmaException.Reason;
import java.io.IOException;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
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
  void aDiskFillsAnAlignedBufferThatAPeerThenReads() throws IOException {
    // A temporary folder may be memory, which has no O_DIRECT.
    Path file = Files.createTempFile(Files.createDirectories(Path.of("target")), "direct", "");
    closing(() -> Files.delete(file));
    int block = (int) Files.getFileStore(file).getBlockSize();
    byte[] bytes = random(2L * block).get(0, 2 * block);
    Files.write(file, bytes);
    BufferPool pool = domain(PLAIN).pool(Access.REMOTE_READ);
    closing(pool.take(64));

    try (FileChannel disk = FileChannel.open(file, ExtendedOpenOption.DIRECT);
        PooledBuffer buffer = pool.take(bytes.length, block)) {
      assertThat(disk.read(buffer.view(), 0)).isEqualTo(bytes.length);
      assertThat(Arrays.mismatch(read(buffer, 0, bytes.length), bytes)).isEqualTo(-1);
    }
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
