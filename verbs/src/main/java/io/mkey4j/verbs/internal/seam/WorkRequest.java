package io.mkey4j.verbs.internal.seam;

import io.mkey4j.verbs.internal.util.Iovas;
import java.util.Locale;

/**
 * A request between a local range and a remote one, or a send or receive, which has only the first.
 *
 * @param operand what an atomic adds, or compares with
 */
public record WorkRequest(
    Operation operation,
    long address,
    int lkey,
    long iova,
    int rkey,
    long length,
    long operand,
    long replacement) {
  /** An atomic's old value lands in the local range, which is 8 bytes. */
  public enum Operation {
    READ,
    WRITE,
    FETCH_ADD,
    COMPARE_SWAP,
    SEND,
    RECEIVE;

    public boolean isMessage() {
      return this == SEND || this == RECEIVE;
    }

    /** Whether the peer answers it with bytes. */
    public boolean fetches() {
      return this != WRITE && !isMessage();
    }
  }

  /** A read or a write. */
  public WorkRequest(
      Operation operation, long address, int lkey, long iova, int rkey, long length) {
    this(operation, address, lkey, iova, rkey, length, 0, 0);
  }

  public WorkRequest part(long offset, long partLength) {
    return new WorkRequest(
        operation, address + offset, lkey, iova + offset, rkey, partLength, operand, replacement);
  }

  /** Leaves out the keys. */
  @Override
  public String toString() {
    return "RDMA %s of %s bytes%s"
        .formatted(
            operation.name().toLowerCase(Locale.ROOT).replace('_', '-'),
            length,
            operation.isMessage() ? "" : " at iova " + Iovas.shown(iova));
  }
}
