package io.mkey4j.spark;

import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Says, once for each kind of cause, that Spark's own fetch is being used. */
final class Fallbacks {
  enum Kind {
    UNUSABLE,
    NO_ROOM,
    PEER
  }

  private static final Logger LOG = LoggerFactory.getLogger(RdmaShuffleManager.class);

  private final Set<Kind> said = ConcurrentHashMap.newKeySet();

  void note(Kind kind, String why) {
    LOG.atLevel(said.add(kind) ? org.slf4j.event.Level.WARN : org.slf4j.event.Level.DEBUG)
        .log(
            "{} go through Spark's own fetch, not RDMA: {}",
            kind == Kind.UNUSABLE ? "shuffle blocks" : "some shuffle blocks",
            why);
  }
}
