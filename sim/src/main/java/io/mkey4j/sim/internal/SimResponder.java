package io.mkey4j.sim.internal;

import io.mkey4j.sim.internal.command.Right;
import io.mkey4j.sim.internal.fabric.FabricRequest;
import io.mkey4j.sim.internal.fabric.FabricRequest.Answer;
import io.mkey4j.sim.internal.fabric.SimStatus;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.internal.seam.WorkRequest;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;

/**
 * The side of a {@link SimWorkQueue} that answers its peer. It runs in the process whose keys
 * decide.
 */
final class SimResponder {
  /** The answer to a send while no receive is posted. It is no {@code ibv_wc_status}. */
  static final int NOT_READY = 100;

  private final SimWorkQueue queue;
  private final SimPeer there;

  SimResponder(SimWorkQueue queue, SimPd pd) {
    this.queue = queue;
    this.there = new SimPeer(pd.hca.keys(), pd);
  }

  Answer answer(FabricRequest request) {
    WorkRequest work = request.work();
    byte[] written = FabricRequest.bytesOf(request.written());
    if (work.operation() == WorkRequest.Operation.SEND) {
      return Answer.of(receive(work.iova(), work.operand(), written));
    }
    try {
      if (work.operation() != WorkRequest.Operation.WRITE) {
        return new Answer(0, ByteBuffer.wrap(fetch(work)));
      }
      there.write(work.rkey(), work.iova(), written);
      return Answer.of(0);
    } catch (RdmaException refused) {
      // A responder that refuses a request goes into the error state too.
      queue.breakDown();
      return Answer.of(SimStatus.REMOTE_ACCESS);
    }
  }

  private int receive(long offset, long total, byte[] part) {
    synchronized (queue) {
      WorkRequest room = queue.oldestReceive();
      if (room == null) {
        return NOT_READY;
      } else if (total > room.length()) {
        queue.endReceive(SimStatus.LOCAL_LENGTH, 0);
        return SimStatus.REMOTE_INVALID;
      }
      try {
        if (part.length > 0) {
          there.write(Right.LOCAL_WRITE, room.lkey(), room.address() + offset, part);
        }
      } catch (RdmaException refused) {
        queue.endReceive(SimStatus.LOCAL_PROTECTION, 0);
        return SimStatus.REMOTE_OPERATION;
      }
      if (offset + part.length == total) {
        queue.endReceive(0, (int) total);
      }
      return 0;
    }
  }

  private byte[] fetch(WorkRequest request) {
    if (request.operation() == WorkRequest.Operation.READ) {
      return there.read(request.rkey(), request.iova(), (int) request.length());
    }
    long old =
        request.operation() == WorkRequest.Operation.FETCH_ADD
            ? there.fetchAdd(request.rkey(), request.iova(), request.operand())
            : there.compareSwap(
                request.rkey(), request.iova(), request.operand(), request.replacement());
    return ByteBuffer.allocate(Long.BYTES).order(ByteOrder.nativeOrder()).putLong(old).array();
  }
}
