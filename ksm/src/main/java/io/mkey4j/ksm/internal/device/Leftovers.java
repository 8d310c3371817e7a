package io.mkey4j.ksm.internal.device;

import io.mkey4j.verbs.RdmaException;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;

/** The refused releases of trials, which have no owner to repeat them. Safe across threads. */
final class Leftovers {
  private final Queue<Runnable> refused = new ConcurrentLinkedQueue<>();

  /** Runs a release, and keeps it if it is refused: that says nothing about the trial's subject. */
  void release(Runnable release) {
    try {
      release.run();
    } catch (RdmaException e) {
      refused.add(release);
    }
  }

  /** Repeats them, and throws a refusal. One thread at a time. */
  void releaseAll() {
    for (Runnable release; (release = refused.peek()) != null; refused.remove()) {
      release.run();
    }
  }
}
