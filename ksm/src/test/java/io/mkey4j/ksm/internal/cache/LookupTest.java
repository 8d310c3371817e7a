package io.mkey4j.ksm.internal.cache;

import static org.assertj.core.api.Assertions.assertThat;

import io.mkey4j.ksm.internal.cache.RegisteredEntry.Retention;
import io.mkey4j.ksm.internal.hit.EntryRows;
import io.mkey4j.ksm.internal.pin.PinnedRange;
import io.mkey4j.ksm.internal.plan.Chunking;
import io.mkey4j.ksm.internal.spi.RegistrationSpec;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.internal.seam.Mr;
import io.mkey4j.verbs.internal.util.Span;
import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import net.jqwik.api.ForAll;
import net.jqwik.api.Property;
import org.junit.jupiter.api.Test;

/** How entries are found for a hit. */
class LookupTest {
  @Property(seed = "5", tries = 60)
  void theHitTableFindsEachDisjointEntryAtEveryScaleAndForgetsItWhole(@ForAll long seed) {
    Random random = new Random(seed);
    HitTable table = new HitTable();
    List<EntryRef> present = new ArrayList<>();
    long at = random.nextLong(1L << 46);
    for (int i = 0; i < 40; i++) {
      EntryRef ref = ref(at, 1 + random.nextLong(1L << random.nextInt(40)), i + 1);
      at = ref.end + random.nextLong(1L << random.nextInt(36));
      present.add(random.nextInt(present.size() + 1), ref);
    }
    present.forEach(ref -> table.put(ref, 4));
    while (!present.isEmpty()) {
      for (EntryRef ref : present) {
        for (long address :
            new long[] {ref.start, random.nextLong(ref.start, ref.end), ref.end - 1}) {
          assertThat(table.find(address, ref.end - address, 4)).isSameAs(ref);
          assertThat(table.find(address, ref.end - address + 1, 4)).isNull();
          assertThat(table.find(address, 1, 7)).isNull();
        }
      }
      EntryRef gone = present.remove(random.nextInt(present.size()));
      table.remove(gone);
      assertThat(table.find(gone.start, 1, 4)).isNull();
      assertThat(table.find(gone.end - 1, 1, 4)).isNull();
    }
  }

  @Property(seed = "7", tries = 10)
  void neighboursOfWholePagesAreGuessed(@ForAll long seed) {
    Random random = new Random(seed);
    HitTable table = new HitTable();
    List<EntryRef> present = new ArrayList<>();
    for (long at = 1L << 40; present.size() < 100; at += 4096L * random.nextInt(3)) {
      EntryRef ref = ref(at, 4096L << random.nextInt(12), present.size() + 1);
      table.put(ref, 4);
      present.add(ref);
      at = ref.end;
    }
    while (!present.isEmpty()) {
      for (EntryRef ref : present) {
        assertThat(table.pages.tagAt(random.nextLong(ref.start, ref.end), 4)).isEqualTo(ref.tag);
      }
      EntryRef gone = present.remove(random.nextInt(present.size()));
      table.remove(gone);
      assertThat(table.pages.tagAt(gone.start, 4)).isNotEqualTo(gone.tag);
    }
  }

  @Test
  void aRowServesOnlyItsRangeAndRightsToThoseAdmittedAndOutlastsGrowth() {
    EntryRows rows = new EntryRows();
    long write = EntryRows.rightsBit(1);
    rows.put(1, 4096, 8192, -2);
    rows.addRights(1, 1);
    assertThat(rows.lkey(1, 4, write, 4096, 1)).isEqualTo(EntryRows.MISS);
    rows.admit(1, 4);
    rows.put(1000, 0, 1, 1);

    assertThat(rows.lkey(1, 4, write, 4096, 4096)).isEqualTo(0xfffffffeL);
    assertThat(
            new long[] {
              rows.lkey(1, 2, write, 4096, 1),
              rows.lkey(1, 4, EntryRows.rightsBit(0), 4096, 1),
              rows.lkey(1, 4, write, 4095, 1),
              rows.lkey(1, 4, write, 4097, 4096),
              rows.lkey(1, 4, write, 4096, 0),
              rows.lkey(1 + (1 << 20), 4, write, 4096, 1)
            })
        .containsOnly(EntryRows.MISS);
  }

  private static EntryRef ref(long address, long length, int tag) {
    return new EntryRef(new LeaseCount(entry(address, length), false, null, null), null, tag);
  }

  static RegisteredEntry entry(long address, long length) {
    PinnedRange pinned =
        new PinnedRange(
            RegistrationSpec.of(address, length, Access.REMOTE_READ),
            Chunking.none(address, length));
    pinned.add(0, new Region(1, 1));
    return new RegisteredEntry(
        null, null, new Span(address, address + length), pinned, Retention.CACHED, null);
  }

  private record Region(int lkey, int rkey) implements Mr {
    @Override
    public void release() {}
  }
}
