package io.mkey4j.ksm;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;

import io.mkey4j.testkit.LogCapture;
import io.mkey4j.testkit.Mapping;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.Connection;
import io.mkey4j.verbs.MemoryKey;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.internal.os.BufferAddress;
import io.mkey4j.verbs.internal.os.Libc;
import java.lang.ref.WeakReference;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.concurrent.CompletableFuture;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

@Tag("contract")
class KeySlotsTest extends OnRig {
  private static final int PAGE = Libc.pageSize();
  private static final Access READ = Access.LOCAL_READ;
  private static final Settings MANUAL = PLAIN.with("cache.policy", "manual");

  private final Mapping memory = random(MIB);
  private final long base = memory.address();

  @ParameterizedTest
  @CsvSource({
    "known, pooled",
    "known, owned",
    "known, attached",
    "known, unknown",
    "manual, unknown"
  })
  void aSlotGivesAKeyThatSendsItsBytesAndHitsAreCounted(String policy, String kind) {
    KeyDomain domain = domain(PLAIN.with("cache.policy", policy).with("pool.max_bytes", "1m"));
    ByteBuffer bytes =
        switch (kind) {
          case "pooled" -> closing(closing(domain.pool(READ)).take(100)).view();
          case "owned" -> closing(domain.allocate(100, READ)).view();
          default -> Libc.view(base + 7, 100);
        };
    if (kind.equals("attached")) {
      closing(domain.cache().attach(base, MIB, READ));
    }
    long address = BufferAddress.of(bytes.put(99, (byte) 42));
    CacheStats before = domain.cache().stats();
    try (KeySlots slots = domain.cache().slots(3, READ)) {
      for (int send = 0; send < 12; send++) {
        slots.release(send % 3);
        int lkey =
            send % 2 == 0 ? slots.acquire(send % 3, bytes) : slots.acquire(send % 3, address, 100);
        assertThat(sentByte(domain, lkey, address + 99)).isEqualTo((byte) 42);
      }
    }
    long misses = domain.cache().stats().misses() - before.misses();
    assertThat(misses).isEqualTo(kind.equals("unknown") ? 1 : 0);
    assertThat(domain.cache().stats().hits() - before.hits()).isEqualTo(12 - misses);
    assertThat(domain.stats().regions())
        .isEqualTo(policy.equals("known") && kind.equals("unknown") ? 0 : 1);
  }

  @Test
  @Tag("standin")
  @Tag("softroce")
  void underWatchedASlotHitsUntilThePagesGo() {
    KeyDomain domain = domain(PLAIN.with("cache.policy", "watched"));
    KeySlots slots = closing(domain.cache().slots(1, Access.LOCAL_WRITE));
    for (byte content = 1; content <= 2; content++) {
      memory.fill(content);
      for (int send = 0; send < 4; send++) {
        assertThat(sentByte(domain, slots.acquire(0, base, PAGE), base)).isEqualTo(content);
        slots.release(0);
      }
      memory.remap();
    }
    assertThat(domain.cache().stats().hits()).isEqualTo(6);
  }

  @ParameterizedTest
  @ValueSource(strings = {"invalidate", "flush", "evict"})
  void aHeldSlotKeepsItsKeyUntilAnyThreadReleasesIt(String how) throws Exception {
    KeyDomain domain = domain(MANUAL.with("cache.max_regions", "1"));
    RegistrationCache cache = domain.cache();
    KeySlots slots = closing(cache.slots(2, READ));
    warm(slots);
    int lkey = slots.acquire(0, base, 8);
    slots.acquire(1, base, 8);
    switch (how) {
      case "invalidate" -> cache.invalidate(base, 1);
      case "flush" -> cache.flush();
      default -> closing(cache.acquire(base + 2L * PAGE, 1, READ));
    }
    long others = how.equals("evict") ? 1 : 0;
    slots.release(1);
    slots.release(1);
    assertThat(sentByte(domain, lkey, base)).isEqualTo(memory.get(0, 1)[0]);
    assertThat(domain.stats().regions()).isEqualTo(others + 1);
    CompletableFuture.runAsync(() -> slots.release(0)).get();
    assertThat(domain.stats().regions()).isEqualTo(others);
  }

  @Test
  void misuseIsAnExceptionThatLeavesTheSlotsAsTheyWere() {
    KeyDomain domain = domain(MANUAL);
    RegistrationCache cache = domain.cache();
    assertThatIllegalArgumentException()
        .isThrownBy(() -> cache.slots(4, Access.REMOTE_READ))
        .withMessageContaining("lease");
    assertThatIllegalArgumentException().isThrownBy(() -> cache.slots(0, READ));
    KeySlots slots = cache.slots(4, READ);
    KeySlots outlived = cache.slots(4, READ);
    warm(slots);
    warm(outlived);
    slots.acquire(0, base, 8);
    // The first address hits, and the second would miss.
    for (long address : new long[] {base, base + 2L * PAGE}) {
      assertThatIllegalStateException()
          .isThrownBy(() -> slots.acquire(0, address, 8))
          .withMessageContaining("slot 0 is in use");
      for (int slot : new int[] {-1, 4}) {
        assertThatIllegalArgumentException()
            .isThrownBy(() -> slots.acquire(slot, address, 8))
            .withMessageContaining("0 to 3");
        assertThatIllegalArgumentException().isThrownBy(() -> slots.release(slot));
      }
      assertThatIllegalArgumentException().isThrownBy(() -> slots.acquire(1, address, 0));
    }
    assertThatIllegalArgumentException().isThrownBy(() -> slots.acquire(1, ByteBuffer.allocate(8)));
    failure(RdmaException.Reason.BAD_ADDRESS, () -> slots.acquire(1, PAGE, 8));
    slots.acquire(1, base, 8);

    slots.close();
    slots.close();
    slots.release(0);
    assertThatIllegalStateException().isThrownBy(() -> slots.acquire(0, base, 8));
    cache.flush();
    assertThat(domain.stats().regions()).isZero();

    warm(outlived);
    outlived.acquire(0, base, 8);
    domain.close();
    assertThatIllegalStateException().isThrownBy(() -> outlived.acquire(1, base, 8));
    assertThatIllegalStateException().isThrownBy(() -> cache.slots(1, READ));
    outlived.close();
  }

  @Test
  void aHitAllocatesNothingAndTraceCanBeSwitchedOn() {
    KeySlots slots = closing(domain(MANUAL).cache().slots(1, READ));
    ByteBuffer buffer = Libc.view(base, 8);
    Runnable hits =
        () -> {
          for (int send = 0; send < 1000; send++) {
            slots.acquire(0, base, 8);
            slots.release(0);
            slots.acquire(0, buffer);
            slots.release(0);
          }
        };
    hits.run();
    assertThat(allocatedBy(hits)).isLessThan(1000);
    try (LogCapture log = LogCapture.of("io.mkey4j.cache.host", org.slf4j.event.Level.TRACE)) {
      slots.acquire(0, base, 8);
      assertThat(log.lines()).singleElement().asString().contains("event=hit");
    }
  }

  @Test
  void aSlotKeepsItsBufferReachableAndDroppedSlotsAreReported() {
    RegistrationCache cache = domain(MANUAL).cache();
    KeySlots slots = cache.slots(1, READ);
    warm(slots);
    ByteBuffer buffer = Libc.view(base, 8);
    WeakReference<ByteBuffer> watched = new WeakReference<>(buffer);
    slots.acquire(0, buffer);
    buffer = null;
    System.gc();
    assertThat(watched.get()).isNotNull();
    slots.release(0);
    collectUntil(() -> watched.get() == null);

    try (LogCapture leaks = LogCapture.of("io.mkey4j.leaks", org.slf4j.event.Level.WARN)) {
      slots.acquire(0, base, 8);
      slots = null;
      collectUntil(() -> leaks.lines().stream().anyMatch(line -> line.contains("1 of them held")));
    }
  }

  // The miss, and the hit after which no other takes the lock.
  private void warm(KeySlots slots) {
    for (int send = 0; send < 3; send++) {
      slots.acquire(0, base, 8);
      slots.release(0);
    }
  }

  private static byte sentByte(KeyDomain domain, int lkey, long address) {
    record Entry(long iova, long length, int lkey, int rkey, Access access) implements MemoryKey {}
    try (OwnedMemory target = domain.allocate(1, Access.REMOTE_WRITE);
        Connection near = Connection.open(domain.protectionDomain());
        Connection far = Connection.open(domain.protectionDomain())) {
      near.connect(far.address());
      far.connect(near.address());
      near.write(1, new Entry(address, 1, lkey, 0, READ), 0, target.remote());
      near.await(Duration.ofSeconds(30)).get(0).check();
      return target.view().get();
    }
  }
}
