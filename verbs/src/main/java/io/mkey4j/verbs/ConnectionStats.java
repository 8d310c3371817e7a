package io.mkey4j.verbs;

import java.util.Map;

/** What the {@link Connection}s of one protection domain have done so far. Immutable. */
public interface ConnectionStats {
  /** Those that are open now, broken or not. */
  long open();

  /** The bytes of their reads and atomics that succeeded. */
  long bytesRead();

  /** The bytes of their writes that succeeded. */
  long bytesWritten();

  /** The bytes of the messages that they have sent. */
  long bytesSent();

  /** The bytes of the messages that they have received. */
  long bytesReceived();

  /** How many have broken, by the reason of their first failure. */
  Map<RdmaException.Reason, Long> failures();
}
