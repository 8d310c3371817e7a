package io.mkey4j.sim.internal;

import io.mkey4j.mlx5.internal.umr.UmrQueue;
import io.mkey4j.sim.internal.command.CapabilityPages;
import io.mkey4j.sim.internal.command.Right;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.internal.os.Errno;
import io.mkey4j.verbs.internal.os.LibcAbi;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.List;
import java.util.function.BooleanSupplier;
import java.util.function.IntConsumer;
import org.jspecify.annotations.Nullable;

/** UMR requests. They run only when they are polled for, so that whoever does not wait is wrong. */
final class SimUmrQueue implements UmrQueue {
  private static final int FLUSHED = 5;
  private static final int BIND_ERROR = 6;

  private final SimPd pd;
  private final KeyTable keys;
  private final Deque<BooleanSupplier> posted = new ArrayDeque<>();
  private boolean broken;
  private boolean closed;

  SimUmrQueue(SimPd pd) {
    this.pd = pd;
    this.keys = pd.hca.keys();
    synchronized (keys) {
      pd.liveKeys++;
    }
  }

  @Override
  public void postBind(
      int key, int child, long address, long length, Access access, boolean zeroBased) {
    // libmlx5 refuses more, in set_bind_wr.
    if (length > 1L << 31) {
      throw Errno.failure("ibv_post_send", LibcAbi.EOPNOTSUPP);
    }
    post(
        () -> {
          Key below = keys.find(child);
          if (below == null
              || below.pd != pd
              || below.depth() >= CapabilityPages.MAX_INDIRECTION
              || (access.includes(Access.REMOTE_ATOMIC)
                  && address % CapabilityPages.ATOMIC_ALIGNMENT != 0)) {
            return false;
          }
          ListKey bound =
              new ListKey(
                  pd,
                  access.verbsFlags() | Right.LOCAL_READ.bit,
                  zeroBased ? 0 : address,
                  length,
                  List.of(new ListKey.Entry(0, length, child, address, below)));
          bound.value = key;
          return rebind(key, bound);
        });
  }

  @Override
  public void postInvalidate(int key) {
    post(() -> rebind(key, null));
  }

  @Override
  public void poll(IntConsumer statuses) {
    for (BooleanSupplier request; (request = posted.poll()) != null; ) {
      int status = FLUSHED;
      if (!broken) {
        synchronized (keys) {
          broken = pd.hca.firmware().requestFaults.next() != 0 || !request.getAsBoolean();
        }
        status = broken ? BIND_ERROR : 0;
      }
      statuses.accept(status);
    }
  }

  @Override
  public void reset() {
    posted.clear();
    broken = false;
  }

  @Override
  public void close() {
    posted.clear();
    synchronized (keys) {
      pd.liveKeys -= closed ? 0 : 1;
      closed = true;
    }
  }

  private void post(BooleanSupplier request) {
    if (closed || posted.size() == DEPTH) {
      throw Errno.failure("ibv_post_send", closed ? LibcAbi.EINVAL : LibcAbi.ENOMEM);
    }
    posted.add(request);
  }

  // The old tag is not compared: UCX binds with tag 251 after an invalidation wrote 0.
  private boolean rebind(int key, @Nullable ListKey bound) {
    if (keys.at(key >>> 8) instanceof UmrKey pooled && pooled.pd == pd) {
      keys.checkIdle(pooled.bound);
      pooled.rebind(bound);
      return true;
    }
    return false;
  }
}
