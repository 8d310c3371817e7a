package io.mkey4j.ksm;

import static java.util.stream.Collectors.joining;

import io.mkey4j.sim.SimulatedDevice;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.RemoteKey;
import java.util.ArrayDeque;
import java.util.Arrays;
import java.util.Deque;
import java.util.HashSet;
import java.util.List;
import java.util.Queue;
import java.util.Set;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;
import java.util.function.Function;
import java.util.function.Predicate;
import java.util.function.Supplier;
import java.util.stream.Stream;

/** What the API promises about endings. It asks the library nothing. */
final class EndingModel {
  static final long PATIENCE_SECONDS = 30;

  private EndingModel() {}

  /** The time between the start of an ending and its report, in which a key may be either way. */
  static final class Life {
    private final String name;
    private final Queue<Life> mayEndWith = new ConcurrentLinkedQueue<>();
    private final Queue<Life> endsWith = new ConcurrentLinkedQueue<>();
    private volatile boolean begun;
    private volatile boolean reported;
    private volatile Long deadline;

    Life(String name, Life... parents) {
      this.name = name;
      Stream.of(parents).forEach(this::endsWith);
    }

    /** The start of the other's ending may end this. */
    Life mayEndWith(Life other) {
      mayEndWith.add(other);
      return this;
    }

    /** Besides, this has ended once the other's end is reported. */
    void endsWith(Life other) {
      mayEndWith(other);
      endsWith.add(other);
    }

    void expiresIn(long nanos) {
      deadline = System.nanoTime() + nanos;
    }

    /** Comes before a call that may end it. */
    void begin() {
      begun = true;
    }

    /** Comes after the library has said that it has ended. */
    void report() {
      reported = true;
    }

    boolean mayHaveEnded() {
      return find(life -> life.mayEndWith, Life::hasBegun) != null;
    }

    /** What has been reported that implies this one's end; null if nothing has. */
    Life reportedEnd() {
      return find(life -> life.endsWith, life -> life.reported);
    }

    @Override
    public String toString() {
      return name;
    }

    private boolean hasBegun() {
      return begun || (deadline != null && System.nanoTime() - deadline >= 0);
    }

    // Scopes may own each other, so there are cycles.
    private Life find(Function<Life, Queue<Life>> parents, Predicate<Life> wanted) {
      Set<Life> seen = new HashSet<>(Set.of(this));
      for (Deque<Life> next = new ArrayDeque<>(seen); !next.isEmpty(); ) {
        Life life = next.remove();
        if (wanted.test(life)) {
          return life;
        }
        parents.apply(life).stream().filter(seen::add).forEach(next::add);
      }
      return null;
    }
  }

  /** A key in a peer's hands. No other has its iova, so a reused rkey does not revive it. */
  static final class PeerKey {
    private final SimulatedDevice card;
    private final RemoteKey key;
    private final byte[] bytes;
    private final Life life;

    PeerKey(SimulatedDevice card, RemoteKey key, byte[] firstBytes, Life life) {
      this.card = card;
      this.key = key;
      this.bytes = firstBytes;
      this.life = life;
    }

    /** Even a key that is ending must show its own bytes, since those are reused only after it. */
    void check() {
      Life ended = life.reportedEnd();
      try {
        byte[] seen = card.read(key.rkey(), key.iova(), bytes.length);
        if (ended != null) {
          throw new AssertionError(
              "the key of %s works after the end of %s".formatted(life, ended));
        }
        if (!Arrays.equals(seen, bytes)) {
          throw new AssertionError("the key of %s shows another owner's bytes".formatted(life));
        }
        card.write(key.rkey(), key.iova(), bytes);
      } catch (RdmaException refused) {
        if (!life.mayHaveEnded()) {
          throw new AssertionError("the key of %s died with no cause".formatted(life), refused);
        }
      }
    }
  }

  /** Waits until there is no complaint. It polls, since nothing announces a retry's success. */
  static void eventually(Supplier<List<String>> complaints) {
    long deadline = System.nanoTime() + TimeUnit.SECONDS.toNanos(PATIENCE_SECONDS);
    for (List<String> left = complaints.get(); !left.isEmpty(); left = complaints.get()) {
      if (System.nanoTime() - deadline > 0) {
        throw stuck(left.toString());
      }
      LockSupport.parkNanos(TimeUnit.MILLISECONDS.toNanos(5));
    }
  }

  /** With the stacks of the threads that are within a move or a release. */
  static AssertionError stuck(String what) {
    StringBuilder text = new StringBuilder(what);
    Thread.getAllStackTraces()
        .forEach(
            (thread, frames) -> {
              String stack = Stream.of(frames).map(frame -> "\n  " + frame).collect(joining());
              if (stack.contains("io.mkey4j") && !stack.contains("ElasticExecutor.take")) {
                text.append('\n').append(thread.getName()).append(stack);
              }
            });
    return new AssertionError(text);
  }
}
