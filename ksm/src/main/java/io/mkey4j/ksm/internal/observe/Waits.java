package io.mkey4j.ksm.internal.observe;

import io.mkey4j.ksm.KeyDomainMXBean;
import io.mkey4j.verbs.internal.util.Text;
import java.util.Comparator;
import java.util.List;
import java.util.Locale;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.TimeUnit;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * A domain's calls that are waiting now. Each is listed while it lasts, timed, and recorded by
 * Flight Recorder if it was long. A hit makes none.
 */
public final class Waits {
  /** What a call waits for. */
  public enum Kind {
    REGISTRATION,
    RELEASE,
    /** A take that needs more than the pool has free. */
    BUFFER,
    GROWTH,
    FILE_MISS,
    KEY;

    @Override
    public String toString() {
      return name().toLowerCase(Locale.ROOT);
    }
  }

  private final Set<Wait> underWay = ConcurrentHashMap.newKeySet();
  private final List<Stopwatch> stopwatches =
      Stream.generate(Stopwatch::new).limit(Kind.values().length).toList();

  /** One wait. */
  public final class Wait implements AutoCloseable {
    private final Kind kind;
    private final Object subject;
    private final long bytes;
    private final Thread thread = Thread.currentThread();
    private final long start = System.nanoTime();
    private final JfrEvents.@Nullable Waited event =
        JfrEvents.isOn() ? JfrEvents.Waited.start() : null;

    private Wait(Kind kind, Object subject, long bytes) {
      this.kind = kind;
      this.subject = subject;
      this.bytes = bytes;
    }

    /** Call it once. It throws nothing, since what the call has made would be lost. */
    @Override
    public void close() {
      underWay.remove(this);
      try {
        stopwatchOf(kind).add(System.nanoTime() - start);
        if (event != null) {
          event.commit(kind, subject, bytes);
        }
      } catch (OutOfMemoryError unrecorded) {
        // Only a figure is missing.
      }
    }

    private KeyDomainMXBean.Call describe() {
      return new KeyDomainMXBean.Call(
          kind.toString(),
          Text.oneLine(subject),
          bytes,
          TimeUnit.NANOSECONDS.toMillis(System.nanoTime() - start),
          Text.oneLine(thread.getName()));
    }
  }

  /** {@code subject}'s text is made only when somebody looks. */
  public Wait begin(Kind kind, Object subject, long bytes) {
    Wait call = new Wait(kind, subject, bytes);
    underWay.add(call);
    return call;
  }

  /** The oldest, oldest first. */
  public List<KeyDomainMXBean.Call> oldest(int most) {
    return underWay.stream()
        .sorted(Comparator.comparingLong(call -> call.start))
        .limit(most)
        .map(Wait::describe)
        .toList();
  }

  @SuppressWarnings("EnumOrdinal")
  Stopwatch stopwatchOf(Kind kind) {
    return stopwatches.get(kind.ordinal());
  }
}
