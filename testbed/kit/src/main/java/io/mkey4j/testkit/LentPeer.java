package io.mkey4j.testkit;

import io.mkey4j.verbs.internal.seam.Peer;

/** A peer that its borrower cannot close. */
record LentPeer(Peer peer) implements Peer {
  @Override
  public byte[] read(int rkey, long iova, int length) {
    return peer.read(rkey, iova, length);
  }

  @Override
  public void write(int rkey, long iova, byte[] bytes) {
    peer.write(rkey, iova, bytes);
  }

  @Override
  public long fetchAdd(int rkey, long iova, long addend) {
    return peer.fetchAdd(rkey, iova, addend);
  }

  @Override
  public long compareSwap(int rkey, long iova, long expected, long replacement) {
    return peer.compareSwap(rkey, iova, expected, replacement);
  }

  @Override
  public void close() {}
}
