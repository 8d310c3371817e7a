package io.mkey4j.spark;

import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.slf4j.event.Level;

/** Counts the uses of Spark's own fetch, and warns of the first of each kind. */
final class Fallbacks {
  enum Kind {
    UNUSABLE("unusable"),
    NO_ROOM("noRoom"),
    PEER("peer"),
    READ("read"),
    MERGED("merged");

    final String metric;

    Kind(String metric) {
      this.metric = metric;
    }
  }

  private static final Logger LOG = LoggerFactory.getLogger(RdmaShuffleManager.class);

  private final Map<Kind, Long> counts = new ConcurrentHashMap<>();

  void note(Kind kind, String why) {
    LOG.atLevel(counts.merge(kind, 1L, Long::sum) == 1 ? Level.WARN : Level.DEBUG)
        .log(
            "{} go through Spark's own fetch, not RDMA: {}",
            kind == Kind.UNUSABLE ? "shuffle blocks" : "some shuffle blocks",
            why);
  }

  long count(Kind kind) {
    return counts.getOrDefault(kind, 0L);
  }
}
