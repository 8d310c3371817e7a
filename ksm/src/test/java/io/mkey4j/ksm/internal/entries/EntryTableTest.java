package io.mkey4j.ksm.internal.entries;

import static org.assertj.core.api.Assertions.assertThat;

import org.junit.jupiter.api.Test;

class EntryTableTest {
  private int looks;

  @Test
  void evictionLooksAtAnEntryInUseOnce() {
    EntryTable table =
        new EntryTable(
            new Entries.Index() {
              @Override
              public void add(Entry entry) {}

              @Override
              public void remove(Entry entry) {}
            },
            0,
            0);
    for (int start = 0; start < 100; start++) {
      Entry entry = new InUse(start);
      table.publish(entry);
      table.enqueue(entry);
    }

    assertThat(table.victim(null)).isNull();
    assertThat(table.victim(null)).isNull();
    assertThat(looks).isEqualTo(100);
  }

  private final class InUse extends Entry {
    InUse(long start) {
      super(null, start, start + 1);
      node.retain(1);
    }

    @Override
    protected void free() {}

    @Override
    protected long bytes() {
      return 1;
    }

    @Override
    protected void countUsers() {
      looks++;
    }
  }
}
