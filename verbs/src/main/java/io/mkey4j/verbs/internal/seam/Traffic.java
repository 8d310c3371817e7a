package io.mkey4j.verbs.internal.seam;

import io.mkey4j.verbs.ConnectionStats;
import io.mkey4j.verbs.RdmaException;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.LongAdder;

/** Counts for the connections that the application opens on one PD. Safe across threads. */
public final class Traffic {
  private record Snapshot(
      long open,
      long bytesRead,
      long bytesWritten,
      long bytesSent,
      long bytesReceived,
      Map<RdmaException.Reason, Long> failures)
      implements ConnectionStats {}

  public final LongAdder open = new LongAdder();
  private final LongAdder read = new LongAdder();
  private final LongAdder written = new LongAdder();
  private final LongAdder sent = new LongAdder();
  private final LongAdder received = new LongAdder();
  private final Map<RdmaException.Reason, Long> failures = new ConcurrentHashMap<>();

  public void completed(WorkRequest.Operation operation, long bytes) {
    LongAdder count =
        switch (operation) {
          case WRITE -> written;
          case SEND -> sent;
          case RECEIVE -> received;
          case READ, FETCH_ADD, COMPARE_SWAP -> read;
        };
    count.add(bytes);
  }

  public void broke(RdmaException.Reason reason) {
    failures.merge(reason, 1L, Long::sum);
  }

  public ConnectionStats snapshot() {
    return new Snapshot(
        open.sum(), read.sum(), written.sum(), sent.sum(), received.sum(), Map.copyOf(failures));
  }
}
