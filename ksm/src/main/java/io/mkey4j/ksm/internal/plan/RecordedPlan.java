package io.mkey4j.ksm.internal.plan;

import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.ksm.Phase;
import io.mkey4j.ksm.Plan;
import io.mkey4j.ksm.Plan.Strategy;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Predicate;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** A {@link Plan}, filled in as the work goes and fixed before a caller sees it. */
public final class RecordedPlan implements Plan {
  private static final Logger LOG = LoggerFactory.getLogger(KeyDomain.class);

  private record Piece(long address, long length, int worker) implements Chunk {}

  private final String device;
  private final Predicate<String> isNews;
  private final long[] nanos = new long[3];
  private Planner.Choice choice;
  private int[] workerOfChunk;
  private boolean fallenBack;
  private final List<String> notes = new ArrayList<>(0);

  public RecordedPlan(String device, Predicate<String> isNews, Planner.Choice choice) {
    this.isNews = isNews;
    this.device = device;
    this.choice = choice;
    this.workerOfChunk = new int[(int) choice.chunking().count()];
  }

  public Chunking chunking() {
    return choice.chunking();
  }

  public void switchTo(Planner.Choice fallback) {
    choice = fallback;
    workerOfChunk = new int[1];
    warn(fallback.why());
  }

  public void note(String note) {
    notes.add(note);
  }

  public void fellBack(String note) {
    note(note);
    warn(note);
  }

  public boolean hasFallenBack() {
    return fallenBack;
  }

  public void pinnedBy(int chunk, int worker) {
    workerOfChunk[chunk] = worker;
  }

  public void spent(Phase phase, long sinceNanos) {
    nanos[slot(phase)] += System.nanoTime() - sinceNanos;
  }

  @Override
  public Strategy strategy() {
    return choice.strategy();
  }

  @Override
  public List<Chunk> chunks() {
    return IntStream.range(0, workerOfChunk.length)
        .<Chunk>mapToObj(
            i -> new Piece(chunking().start(i), chunking().length(i), workerOfChunk[i]))
        .toList();
  }

  @Override
  public String explain() {
    return strategy()
        + ": "
        + choice.why()
        + notes.stream().map(note -> "; " + note).collect(Collectors.joining());
  }

  @Override
  public Duration time(Phase phase) {
    return Duration.ofNanos(nanos(phase));
  }

  public long nanos(Phase phase) {
    return nanos[slot(phase)];
  }

  @Override
  public String toString() {
    return explain();
  }

  @SuppressWarnings("EnumOrdinal") // The index never leaves this object.
  private static int slot(Phase phase) {
    return phase.ordinal();
  }

  private void warn(String fallback) {
    fallenBack = true;
    if (!isNews.test(fallback)) {
      return;
    }
    LOG.warn(
        "{}, {} bytes at 0x{}: {}",
        device,
        chunking().length(),
        Long.toHexString(chunking().address()),
        fallback);
  }
}
