package io.mkey4j.ksm.internal.plan;

import static org.assertj.core.api.Assertions.assertThat;

import com.google.gson.JsonObject;
import com.google.gson.JsonParser;
import io.mkey4j.mlx5.internal.command.KeyLayout;
import io.mkey4j.mlx5.internal.command.KeyLayout.Entry;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.internal.util.Ranges;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashSet;
import java.util.HexFormat;
import java.util.Set;
import java.util.stream.LongStream;
import net.jqwik.api.ForAll;
import net.jqwik.api.Property;
import net.jqwik.api.constraints.IntRange;
import org.junit.jupiter.api.Test;

class KeyLayoutsTest {
  private static final long UNREACHABLE = -1;

  @Property(seed = "1", tries = 400)
  void everyByteResolvesAndNoneOutsideDoes(
      @ForAll @IntRange(max = 70_000) int offset,
      @ForAll @IntRange(min = 1, max = 70_000) int length,
      @ForAll long iovaPage,
      @ForAll @IntRange(min = 12, max = 15) int logChunk,
      @ForAll boolean atomic) {
    long address = 0x7f00_0000_0000L + offset;
    long iova = (iovaPage << 12) | (address & 0xfff);
    net.jqwik.api.Assume.that(!Ranges.wraps(iova, length));
    Chunking cuts = new Chunking(address, length, 1L << logChunk);
    int alignment = atomic ? 32 : 1;

    KeyLayout layout =
        KeyLayouts.join(cuts, iova, alignment, KeyLayout.MAX_ENTRIES, chunk -> chunk);

    assertThat(layout.entries())
        .hasSize((int) KeyLayouts.entryCount(cuts, iova, alignment))
        .allMatch(entry -> entry.address() % alignment == 0);
    assertThat(layout.length() % alignment).isZero();
    assertThat(Ranges.wraps(layout.start(), layout.length())).isFalse();
    if (layout.entitySize() != 0) {
      assertThat(Long.remainderUnsigned(layout.start(), cuts.size()) + layout.length())
          .isLessThanOrEqualTo(layout.entries().size() * cuts.size());
    }
    assertThat(
            LongStream.range(-cuts.size() - 64, length + 64)
                .filter(
                    at ->
                        resolve(layout, cuts, iova + at)
                            != (at >= 0 && at < length ? address + at : UNREACHABLE))
                .findFirst())
        .as("the first wrong offset")
        .isEmpty();
  }

  @Test
  void theRecommendedLayoutsGiveUcxsBytes() throws IOException {
    // The others are quirks of UCX, or keys over one region, for which mkey4j uses KLM.
    Set<String> recommended =
        new HashSet<>(
            Set.of(
                "chunked-aligned",
                "chunked-unaligned",
                "chunked-atomic-shifted",
                "chunked-unaligned-indirect",
                "chunked-33-small-chunks",
                "chunked-5gib",
                "chunked-relaxed-children"));
    for (String line : Files.readAllLines(ucxCommands())) {
      JsonObject sample = JsonParser.parseString(line).getAsJsonObject();
      if (!recommended.remove(sample.get("case").getAsString())) {
        continue;
      }
      String hex = sample.get("command_hex").getAsString();
      boolean atomic = hex.startsWith("7f", 36);
      Chunking cuts =
          new Chunking(
              sample.get("address").getAsLong(),
              sample.get("length").getAsLong(),
              sample.get("chunk").getAsLong());
      KeyLayout layout =
          KeyLayouts.join(
              cuts,
              sample.get("iova").getAsLong(),
              atomic ? 32 : 1,
              KeyLayout.MAX_ENTRIES,
              chunk ->
                  (int)
                      sample
                          .getAsJsonArray("children")
                          .get(chunk)
                          .getAsJsonObject()
                          .get("lkey")
                          .getAsLong());
      Access access =
          Access.REMOTE_READ_WRITE.plus(atomic ? Access.REMOTE_ATOMIC : Access.LOCAL_READ);
      assertThat(
              HexFormat.of()
                  .formatHex(layout.encode(sample.get("pdn").getAsInt(), access, 0, 0, false)))
          .as(sample.get("case").getAsString())
          .isEqualTo(hex);
    }
    assertThat(recommended).as("cases not found").isEmpty();
  }

  private static Path ucxCommands() {
    return Path.of("../testbed/data/ucx-create-mkey.jsonl");
  }

  /** The card's rule: find the entry, then check the child's own bounds. */
  private static long resolve(KeyLayout layout, Chunking cuts, long va) {
    long offset = va - layout.start();
    if (Long.compareUnsigned(offset, layout.length()) >= 0) {
      return UNREACHABLE;
    }
    for (Entry entry : layout.entries()) {
      if (offset < entry.bytes()) {
        long inChild = entry.address() + offset - cuts.start(entry.lkey());
        return inChild >= 0 && inChild < cuts.length(entry.lkey())
            ? entry.address() + offset
            : UNREACHABLE;
      }
      offset -= entry.bytes();
    }
    throw new AssertionError("the window overruns its list");
  }
}
