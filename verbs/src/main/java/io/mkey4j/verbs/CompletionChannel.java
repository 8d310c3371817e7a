package io.mkey4j.verbs;

import io.mkey4j.verbs.internal.qp.QueueChannel;
import io.mkey4j.verbs.internal.seam.Pd;
import java.time.Duration;
import java.util.List;

/**
 * Lets one thread sleep until any of many {@link Connection}s has completions. Nothing is polled
 * meanwhile. Safe across threads.
 */
public interface CompletionChannel extends AutoCloseable {
  /** One for connections of this protection domain. See {@link Connection.Builder#channel}. */
  static CompletionChannel open(ProtectionDomain pd) {
    return new QueueChannel(Pd.of(pd));
  }

  /**
   * Waits for connections that may have completions. Each must then be {@linkplain Connection#poll
   * polled}, on any thread, and only after that is it given again. No completion is missed, and the
   * loss of the device gives them all. An interrupt is noticed only before the wait.
   *
   * @return none if the time has run out, or after {@link #wakeUp}
   * @throws IllegalStateException if this is closed
   */
  List<Connection> await(Duration timeout);

  /** Makes {@link #await} return now, or the next time. */
  void wakeUp();

  /**
   * Ends a wait too. Call it before the domain closes. Idempotent.
   *
   * @throws IllegalStateException if one of its connections is open
   */
  @Override
  void close();
}
