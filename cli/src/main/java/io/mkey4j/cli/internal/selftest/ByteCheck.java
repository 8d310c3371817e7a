package io.mkey4j.cli.internal.selftest;

import io.mkey4j.cli.internal.target.Device;
import io.mkey4j.cli.internal.target.Failure;
import io.mkey4j.cli.internal.target.TestMemory;
import io.mkey4j.ksm.Plan;
import io.mkey4j.ksm.Registration;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.internal.qp.QueuePeer;
import io.mkey4j.verbs.internal.seam.Peer;
import java.util.Arrays;
import java.util.List;
import java.util.Optional;
import java.util.SplittableRandom;

/**
 * Proves a key as a peer: reads and writes at both ends and across every cut, then requires the
 * byte on either side to be refused. It overwrites the bytes that it checks.
 */
public final class ByteCheck {
  private static final int REACH = 32;

  public enum Status {
    PASSED,
    FAILED,
    NOT_CHECKED
  }

  public record Result(Status status, String detail) {}

  private final Peer peer;
  private final Registration key;
  private final TestMemory memory;

  private ByteCheck(Peer peer, Registration key, TestMemory memory) {
    this.memory = memory;
    this.peer = peer;
    this.key = key;
  }

  public static Result run(Device device, Registration key, TestMemory memory) {
    Optional<Peer> opened;
    try {
      opened = QueuePeer.open(device.pd());
    } catch (RdmaException e) {
      return new Result(Status.NOT_CHECKED, String.valueOf(e.getMessage()));
    }
    if (opened.isEmpty()) {
      return new Result(Status.NOT_CHECKED, device.name() + " has no queue pairs");
    }
    try (Peer peer = opened.get()) {
      return run(peer, key, memory);
    }
  }

  static Result run(Peer peer, Registration key, TestMemory memory) {
    try {
      return new Result(Status.PASSED, new ByteCheck(peer, key, memory).checkAll());
    } catch (Failure | RdmaException e) {
      return new Result(Status.FAILED, String.valueOf(e.getMessage()));
    }
  }

  private String checkAll() {
    List<Plan.Chunk> chunks = key.plan().chunks();
    for (Plan.Chunk chunk : chunks) {
      checkAround(chunk.address() - key.address());
    }
    checkAround(key.length());
    checkRefused(-1);
    checkRefused(key.length());
    int cuts = chunks.size() - 1;
    return "read and written at both ends%s; refused just outside"
        .formatted(cuts == 0 ? "" : " and across " + cuts + (cuts == 1 ? " cut" : " cuts"));
  }

  private void checkAround(long place) {
    long offset = Math.max(0, place - REACH);
    byte[] pattern = new byte[(int) (Math.min(key.length(), place + REACH) - offset)];

    new SplittableRandom(place).nextBytes(pattern);
    memory.put(key.address() + offset, pattern);
    if (!Arrays.equals(pattern, peer.read(key.rkey(), key.iova() + offset, pattern.length))) {
      throw new Failure("a read at offset " + offset + " returned other bytes than memory holds");
    }

    for (int i = 0; i < pattern.length; i++) {
      pattern[i] = (byte) ~pattern[i];
    }
    peer.write(key.rkey(), key.iova() + offset, pattern);
    // A write completes when it is acknowledged; only a read after it proves that it has landed.
    peer.read(key.rkey(), key.iova() + offset, pattern.length);
    if (!Arrays.equals(pattern, memory.get(key.address() + offset, pattern.length))) {
      throw new Failure("a write at offset " + offset + " did not reach memory");
    }
  }

  private void checkRefused(long offset) {
    try {
      peer.read(key.rkey(), key.iova() + offset, 1);
    } catch (RdmaException e) {
      if (e.reason() == RdmaException.Reason.ACCESS_REFUSED) {
        return;
      }
      throw e;
    }
    throw new Failure("a read at offset " + offset + ", outside the range, was allowed");
  }
}
