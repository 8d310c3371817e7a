package io.mkey4j.ksm.internal.cache;

import static org.assertj.core.api.Assertions.assertThat;

import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;

class SendQueuesTest {
  private final SendQueues queues = new SendQueues();
  private final EntryRef held = ref(1);

  @Test
  void aSearchKeepsToTheBlocksThatAreInUse() {
    QueueSlots slots = queues.open(1024);
    assertThat(slots.take(700, held.noteHit(slots.bit))).isTrue();
    EntryRef other = ref(2).noteHit(slots.bit);
    assertThat(slots.take(5, other)).isTrue();
    slots.release(5);

    assertThat(queues.count(other)).isZero();

    assertThat(IntStream.range(0, 1024).filter(slot -> slots.bitOf(slot) != 0))
        .hasSize(64)
        .contains(700);
    assertThat(queues.count(held)).isOne();
  }

  private EntryRef ref(int tag) {
    LockFreeHits hits = new LockFreeHits(this, 1, queues);
    hits.rows.put(tag, 0, 1, 1);
    return new EntryRef(new LeaseCount(LookupTest.entry(0, 1), false, null, null), hits, tag);
  }
}
