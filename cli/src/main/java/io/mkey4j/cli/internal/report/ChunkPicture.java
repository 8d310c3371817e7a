package io.mkey4j.cli.internal.report;

import io.mkey4j.ksm.Plan;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.stream.Collectors;

/** Draws the range from left to right, with a row for each thread that pinned part of it. */
final class ChunkPicture {
  private static final int WIDTH = 48;

  private ChunkPicture() {}

  static List<String> draw(List<Plan.Chunk> chunks) {
    long start = chunks.get(0).address();
    long total = chunks.stream().mapToLong(Plan.Chunk::length).sum();
    Map<Integer, List<Plan.Chunk>> byWorker =
        chunks.stream()
            .collect(Collectors.groupingBy(Plan.Chunk::worker, TreeMap::new, Collectors.toList()));
    List<String> rows = new ArrayList<>();
    byWorker.forEach(
        (worker, pinned) ->
            rows.add(
                "thread %-2s %s %s".formatted(worker, row(pinned, start, total), pinned.size())));
    return rows;
  }

  private static String row(List<Plan.Chunk> pinned, long start, long total) {
    char[] cells = ".".repeat(WIDTH).toCharArray();
    for (Plan.Chunk chunk : pinned) {
      long offset = chunk.address() - start;
      int from = (int) (offset * WIDTH / total);
      int to = Math.max(from + 1, (int) ((offset + chunk.length()) * WIDTH / total));
      Arrays.fill(cells, from, to, '#');
      if (to - from >= 3) {
        cells[from] = '[';
        cells[to - 1] = ']';
      }
    }
    return new String(cells);
  }
}
