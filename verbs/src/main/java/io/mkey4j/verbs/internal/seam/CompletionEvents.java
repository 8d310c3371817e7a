package io.mkey4j.verbs.internal.seam;

/** The seam under a completion channel: what one thread sleeps on, for many {@link WorkQueue}s. */
public interface CompletionEvents {
  /**
   * Waits for an event or a {@link #wakeUp}, at most so long, and runs the actions of the queues
   * that have had one. It may return early. One thread at a time.
   */
  void await(long nanos);

  /** Ends the wait, or the next one. From any thread, even after {@link #close}. */
  void wakeUp();

  /** Call it once, when it has no queue and nobody waits. */
  void close();
}
