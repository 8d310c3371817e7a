package io.mkey4j.verbs.internal.util;

import static org.assertj.core.api.Assertions.assertThat;

import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import java.util.stream.LongStream;
import net.jqwik.api.ForAll;
import net.jqwik.api.Property;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class SpanTreeTest {
  @Property(seed = "6", tries = 30)
  void theTreeAnswersAsAListDoes(@ForAll long seed) {
    Random random = new Random(seed);
    SpanTree<Span> tree = new SpanTree<>();
    List<Span> list = new ArrayList<>();
    for (int step = 0; step < 500; step++) {
      long at = random.nextInt(300);
      long end = at + 1 + random.nextInt(1 << random.nextInt(8));
      if (random.nextInt(3) > 0 || list.isEmpty()) {
        list.add(new Span(at, end));
        tree.add(list.get(list.size() - 1));
      } else {
        tree.remove(list.remove(random.nextInt(list.size())));
      }
      long probe = random.nextInt(400);
      Span farthest = tree.farthestAt(probe);
      assertThat(farthest == null ? 0 : farthest.end)
          .isEqualTo(
              list.stream()
                  .filter(span -> span.contains(probe, 1))
                  .mapToLong(span -> span.end)
                  .max()
                  .orElse(0));
      assertThat(tree.nextStart(probe))
          .isEqualTo(
              list.stream()
                  .mapToLong(span -> span.start)
                  .filter(start -> start > probe)
                  .min()
                  .orElse(Long.MAX_VALUE));
      assertThat(tree.overlapping(at, end))
          .containsExactlyInAnyOrderElementsOf(
              list.stream().filter(span -> span.overlaps(at, end)).toList());
    }
  }

  @ParameterizedTest
  @ValueSource(ints = {2000, 20_000})
  void shiftedWindowsLeaveTheTreeShallow(int count) {
    SpanTree<Span> tree = new SpanTree<>();
    LongStream.range(0, count).forEach(i -> tree.add(new Span(2 * i, 2 * i + 65_536)));
    assertThat(tree.all().stream().mapToInt(SpanTreeTest::height).max().orElseThrow())
        .isLessThan(45);
  }

  private static int height(Span span) {
    return span == null ? 0 : 1 + Math.max(height(span.left), height(span.right));
  }
}
