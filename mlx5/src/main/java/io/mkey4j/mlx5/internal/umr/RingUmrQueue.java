package io.mkey4j.mlx5.internal.umr;

import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.internal.ibv.VerbsPd;
import io.mkey4j.verbs.internal.qp.Port;
import io.mkey4j.verbs.internal.qp.QueueAbi;
import io.mkey4j.verbs.internal.qp.QueuePair;
import io.mkey4j.verbs.internal.util.Teardown;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;
import java.util.function.IntConsumer;

/** A queue pair that is connected to itself, and whose {@link Rings} we write. */
final class RingUmrQueue implements UmrQueue {
  private static final long TRIAL_NANOS = TimeUnit.MILLISECONDS.toNanos(500);

  private final ByteBuffer slots = ByteBuffer.allocate(DEPTH * SLOT_SIZE);
  private final ThreadDomain domain;
  private final QueuePair pair;
  private final Rings rings;
  private boolean closed;

  RingUmrQueue(VerbsPd pd, Port port) {
    domain = new ThreadDomain(pd);
    try {
      pair = LoopbackPairs.open(pd, domain.ibvPd(), port);
    } catch (Throwable e) {
      Teardown.undo(e, domain::close);
      throw e;
    }
    try {
      rings = new Rings(pair.pointer());
    } catch (Throwable e) {
      Teardown.undo(e, this::close);
      throw e;
    }
  }

  /** Throws unless the card answers both kinds of doorbell, with requests that do nothing. */
  void prove() {
    for (int count = 1; count <= 2; count++) {
      for (int slot = 0; slot < count; slot++) {
        UmrEncoder.encodeNothing(number(), slots, slot * SLOT_SIZE);
      }
      post(count);
      List<Integer> statuses = new ArrayList<>();
      long start = System.nanoTime();
      for (boolean last = false; statuses.size() < count && !last; ) {
        last = System.nanoTime() - start > TRIAL_NANOS;
        LockSupport.parkNanos(1);
        poll(statuses::add);
      }
      if (!statuses.equals(Collections.nCopies(count, QueueAbi.WC_SUCCESS))) {
        throw new RdmaException(
            RdmaException.Reason.UNSUPPORTED,
            "%s trial requests gave the ibv_wc_status list %s".formatted(count, statuses));
      }
    }
  }

  @Override
  public int number() {
    return pair.endpoint().number();
  }

  @Override
  public ByteBuffer slots() {
    return slots;
  }

  @Override
  public void post(int count) {
    checkOpen();
    rings.post(slots, count);
  }

  @Override
  public void poll(IntConsumer statuses) {
    checkOpen();
    pair.polled(rings.poll(statuses));
  }

  @Override
  public void reset() {
    pair.resetToLoopback();
    rings.rewind();
  }

  @Override
  public void close() {
    if (!closed) {
      closed = true;
      Teardown.all(pair::close, domain::close);
    }
  }

  // The rings are freed with the queue pair.
  private void checkOpen() {
    if (closed) {
      throw new IllegalStateException("the queue pair is closed");
    }
  }
}
