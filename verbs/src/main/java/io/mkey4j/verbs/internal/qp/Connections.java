package io.mkey4j.verbs.internal.qp;

import io.mkey4j.verbs.Connection;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.RdmaException.Reason;
import io.mkey4j.verbs.internal.ibv.VerbsPd;
import io.mkey4j.verbs.internal.os.Errno;
import io.mkey4j.verbs.internal.os.LibcAbi;
import io.mkey4j.verbs.internal.os.Memlock;
import io.mkey4j.verbs.internal.seam.PathOptions;
import io.mkey4j.verbs.internal.seam.Pd;
import io.mkey4j.verbs.internal.seam.QueueShape;
import io.mkey4j.verbs.internal.seam.Reclaimers;
import io.mkey4j.verbs.internal.seam.Shortage;
import io.mkey4j.verbs.internal.seam.Traffic;
import io.mkey4j.verbs.internal.seam.WorkQueue;
import org.jspecify.annotations.Nullable;

/** Opens {@link QueueConnection}s. */
public final class Connections {
  private static final long RING_BYTES = 32 << 10;
  private static final long RING_BYTES_PER_REQUEST = 512;

  private Connections() {}

  /** One of the application's, which the PD's statistics count. */
  public static Connection openCounted(
      Pd pd, QueueShape shape, @Nullable QueueChannel channel, PathOptions options) {
    return new QueueConnection(
        pd.loss(), pd.traffic(), shape, channel, notice -> queue(pd, shape, notice, options));
  }

  /** A trial's, with room for one request. */
  static QueueConnection open(Pd pd, PathOptions options) {
    QueueShape shape = new QueueShape(1, 0);
    return new QueueConnection(
        pd.loss(), new Traffic(), shape, null, notice -> queue(pd, shape, notice, options));
  }

  /** The same on a path that has been chosen. */
  public static QueueConnection open(VerbsPd pd, QueuePath path) {
    QueueShape shape = new QueueShape(1, 0);
    return new QueueConnection(
        pd.loss(), new Traffic(), shape, null, notice -> queuePair(pd, path, shape, notice));
  }

  private static WorkQueue queue(
      Pd pd, QueueShape shape, WorkQueue.@Nullable Notice notice, PathOptions options) {
    pd.loss().check();
    return pd instanceof WorkQueue.Source source
        ? source.openWorkQueue(shape, notice)
        : queuePair((VerbsPd) pd, QueuePath.of((VerbsPd) pd, options), shape, notice);
  }

  private static WorkQueue queuePair(
      VerbsPd pd, QueuePath path, QueueShape shape, WorkQueue.@Nullable Notice notice) {
    // The rings count against the limit on locked memory.
    Reclaimers.Rounds rounds = new Reclaimers.Rounds(pd);
    while (true) {
      try {
        return new QueuePair(pd, path, shape, notice);
      } catch (RdmaException e) {
        Memlock memlock = pd.memlock();
        boolean locked = e.errno() == LibcAbi.ENOMEM && memlock.applies();
        long wanted = RING_BYTES << (rounds.count() + 1);
        if ((e.errno() != LibcAbi.ENOMEM && e.errno() != LibcAbi.EAGAIN)
            || !rounds.makeRoom(locked ? Shortage.MEMLOCK : Shortage.KEYS, wanted)) {
          throw !locked
                  || memlock.limit() - memlock.pinned()
                      > RING_BYTES + (shape.depth() + shape.receives()) * RING_BYTES_PER_REQUEST
              ? e
              : Errno.explained(
                  e,
                  Reason.MEMLOCK,
                  "there is no room for a connection's queues: this process's memlock limit is %s, and it has pinned %s bytes. %s"
                      .formatted(memlock, memlock.pinned(), e.getMessage()));
        }
      }
    }
  }
}
