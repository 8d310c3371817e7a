package io.mkey4j.cli.internal.selftest;

import io.mkey4j.cli.internal.device.Device;
import io.mkey4j.cli.internal.device.Failure;
import io.mkey4j.cli.internal.device.TestMemory;
import io.mkey4j.ksm.Registration;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.internal.qp.QueuePeer;
import io.mkey4j.verbs.internal.seam.Peer;
import java.util.Optional;

/** What came of sampling a registration's bytes through its key, as a peer. */
public record ByteCheck(Status status, String detail) {
  /** How it ended. */
  public enum Status {
    PASSED,
    FAILED,
    NOT_CHECKED
  }

  /** Checks a key to {@code memory}, and overwrites the bytes that it checks. */
  public static ByteCheck run(Device device, Registration key, TestMemory memory) {
    Optional<Peer> opened;
    try {
      opened = QueuePeer.open(device.pd());
    } catch (RdmaException e) {
      return new ByteCheck(Status.NOT_CHECKED, String.valueOf(e.getMessage()));
    }
    if (opened.isEmpty()) {
      return new ByteCheck(Status.NOT_CHECKED, device.name() + " has no queue pairs");
    }
    try (Peer peer = opened.get()) {
      return run(peer, key, memory);
    }
  }

  static ByteCheck run(Peer peer, Registration key, TestMemory memory) {
    Offer offer =
        new Offer(
            key.remote(),
            key.plan().chunks().stream()
                .map(chunk -> new Offer.Extent(chunk.address() - memory.address(), chunk.length()))
                .toList());
    try {
      return new ByteCheck(
          Status.PASSED, new KeyVerifier(peer, false).sample(offer, MemoryAccessor.of(memory)));
    } catch (Failure | RdmaException e) {
      return new ByteCheck(Status.FAILED, String.valueOf(e.getMessage()));
    }
  }
}
