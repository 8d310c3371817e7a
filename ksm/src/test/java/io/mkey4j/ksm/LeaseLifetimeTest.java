package io.mkey4j.ksm;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;

import io.mkey4j.testkit.LogCapture;
import io.mkey4j.verbs.internal.os.BufferAddress;
import io.mkey4j.verbs.internal.os.Libc;
import io.mkey4j.verbs.internal.util.Ranges;
import java.lang.ref.WeakReference;
import java.nio.ByteBuffer;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;

class LeaseLifetimeTest extends OnRig {
  private final KeyDomain domain = domain(PLAIN);
  private final RegistrationCache cache = domain.cache();
  private final LogCapture leaks =
      closing(LogCapture.of("io.mkey4j.leaks", org.slf4j.event.Level.WARN));

  @Test
  void aDroppedLeaseIsReportedAndKeepsItsBufferUntilTheDomainCloses() {
    ByteBuffer buffer = ByteBuffer.allocateDirect(777);
    WeakReference<ByteBuffer> watched = new WeakReference<>(buffer);
    long page = Ranges.roundDown(cache.acquire(buffer, RW).iova(), Libc.pageSize());
    buffer = null;
    collectUntil(() -> reported("a lease", "address=0x" + Long.toHexString(page)));
    System.gc();
    assertThat(watched.get()).isNotNull();
    domain.close();
    collectUntil(() -> watched.get() == null);
  }

  @Test
  void aDroppedHitIsReportedAndOneThatIsStillHeldIsNot() {
    long base = untouched(MIB).address();
    cache.attach(base, 5555, RW);
    cache.attach(base + 8192, 6666, RW);
    for (int warm = 0; warm < 3; warm++) {
      cache.acquire(base, 1, RW).close();
      cache.acquire(base + 8192, 1, RW).close();
    }
    try (Lease held = cache.acquire(base + 8192, 1, RW)) {
      cache.acquire(base, 1, RW);
      collectUntil(() -> reported("a lease", "address=0x" + Long.toHexString(base)));
      assertThat(read(held, 0, 1)).containsExactly(0);
      assertThat(reported("address=0x" + Long.toHexString(base + 8192))).isFalse();
    }
  }

  @Test
  void anAttachedBufferStaysReachableAndHitsUntilItIsDetached() {
    ByteBuffer buffer = ByteBuffer.allocateDirect(8192).put(5000, (byte) 7);
    WeakReference<ByteBuffer> watched = new WeakReference<>(buffer);
    RegistrationCache.Attachment attached = cache.attach(buffer.position(100), RW);
    try (Lease lease = cache.acquire(buffer.slice(5000, 10), RW)) {
      assertThat(read(lease, 0, 1)).containsExactly(7);
    }
    assertThat(cache.stats().hits()).isEqualTo(1);
    assertThat(cache.stats().bytes()).isEqualTo(Libc.pageBytes(BufferAddress.of(buffer), 8092));
    buffer = null;
    System.gc();
    assertThat(watched.get()).isNotNull();
    attached.close();
    assertThat(rig().liveRegions()).isZero();
    collectUntil(() -> watched.get() == null);
    assertThatIllegalArgumentException().isThrownBy(() -> cache.attach(ByteBuffer.allocate(8), RW));
  }

  private boolean reported(String... words) {
    return leaks.lines().stream().anyMatch(line -> Stream.of(words).allMatch(line::contains));
  }
}
