package io.mkey4j.sim.internal;

import io.mkey4j.mlx5.internal.umr.UmrQueue;
import io.mkey4j.sim.internal.command.CapabilityPages;
import io.mkey4j.sim.internal.command.Right;
import io.mkey4j.sim.internal.command.Specification;
import io.mkey4j.sim.internal.command.UmrCommand;
import io.mkey4j.verbs.internal.os.Errno;
import io.mkey4j.verbs.internal.os.LibcAbi;
import java.nio.ByteBuffer;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.List;
import java.util.function.IntConsumer;
import org.jspecify.annotations.Nullable;

/** UMR requests. They run only when they are polled for, so that whoever does not wait is wrong. */
final class SimUmrQueue implements UmrQueue {
  private static final int MALFORMED = 2;
  private static final int FLUSHED = 5;
  private static final int BIND_ERROR = 6;

  private final SimPd pd;
  private final KeyTable keys;
  private final ByteBuffer slots = ByteBuffer.allocate(DEPTH * SLOT_SIZE);
  private final Deque<UmrCommand> posted = new ArrayDeque<>();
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
  public int number() {
    return 0x100 + pd.pdn;
  }

  @Override
  public ByteBuffer slots() {
    return slots;
  }

  @Override
  public void post(int count) {
    if (closed || posted.size() + count > DEPTH) {
      throw Errno.failure("ibv_wr_complete", closed ? LibcAbi.EINVAL : LibcAbi.ENOMEM);
    }
    for (int slot = 0; slot < count; slot++) {
      byte[] request = new byte[SLOT_SIZE];
      slots.get(slot * SLOT_SIZE, request);
      posted.add(new UmrCommand(request));
    }
    pd.hca.keyRequestBatches.incrementAndGet();
  }

  @Override
  public void poll(IntConsumer statuses) {
    pd.checkDevice();
    for (UmrCommand request; (request = posted.poll()) != null; ) {
      int status = broken ? FLUSHED : run(request);
      broken = status != 0;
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

  // The old tag is not compared: UCX binds with tag 251 after an invalidation wrote 0.
  private int run(UmrCommand request) {
    if (!request.isWellFormed(number())) {
      return MALFORMED;
    }
    synchronized (keys) {
      if (pd.hca.firmware().requestFaults.next() != 0
          || !(keys.at(request.index()) instanceof UmrKey pooled)
          || pooled.pd != pd) {
        return BIND_ERROR;
      }
      ListKey bound = request.frees() ? null : binding(request, pooled);
      if (bound == null && !request.frees()) {
        return BIND_ERROR;
      }
      keys.checkIdle(pooled.bound);
      pooled.rebind(bound);
    }
    pd.hca.keyRequests.incrementAndGet();
    return 0;
  }

  /** What the key is to reach; null if the card refuses that. */
  private @Nullable ListKey binding(UmrCommand request, UmrKey pooled) {
    Specification device = pd.hca.specification();
    // DPDK binds nothing under the first bit (mlx5_regex_dev_probe), and Linux leaves the atomic
    // right alone under the second (umr_check_mkey_mask). That the card refuses is inferred.
    if (!device.pooledKeys() || (request.changesAtomic() && !device.atomicKsm())) {
      return null;
    }
    int access = request.access() | (request.changesAtomic() ? 0 : pooled.atomicRight);
    Key below = keys.find(request.entryKey());
    if (below == null
        || below.pd != pd
        || below.depth() >= CapabilityPages.MAX_INDIRECTION
        || (Right.REMOTE_ATOMIC.in(access)
            && request.entryAddress() % CapabilityPages.ATOMIC_ALIGNMENT != 0)) {
      return null;
    }
    ListKey.Entry entry =
        new ListKey.Entry(
            0, request.entryBytes(), request.entryKey(), request.entryAddress(), below);
    ListKey bound = new ListKey(pd, access, request.start(), request.length(), List.of(entry));
    bound.value = request.index() << 8 | request.tag();
    return bound;
  }
}
