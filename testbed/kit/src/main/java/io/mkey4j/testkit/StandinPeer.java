package io.mkey4j.testkit;

import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.internal.os.Errno;
import io.mkey4j.verbs.internal.os.LibcAbi;
import io.mkey4j.verbs.internal.seam.Peer;

/** A peer's access on the stand-in. */
final class StandinPeer implements Peer {
  private static final int ERANGE = 34;
  private static final int ENOKEY = 126;

  @Override
  public byte[] read(int rkey, long iova, int length) {
    byte[] bytes = new byte[length];
    access("standin_read", rkey, iova, bytes, (long) length);
    return bytes;
  }

  @Override
  public void write(int rkey, long iova, byte[] bytes) {
    access("standin_write", rkey, iova, bytes, (long) bytes.length);
  }

  @Override
  public long fetchAdd(int rkey, long iova, long addend) {
    long[] old = new long[1];
    access("standin_fetch_add", rkey, iova, addend, old);
    return old[0];
  }

  @Override
  public long compareSwap(int rkey, long iova, long expected, long replacement) {
    long[] old = new long[1];
    access("standin_compare_swap", rkey, iova, expected, replacement, old);
    return old[0];
  }

  @Override
  public void close() {}

  private static void access(String function, Object... arguments) {
    int errno = Standin.call(function, arguments);
    if (errno != 0) {
      String why =
          switch (errno) {
            case ENOKEY -> "a key is not live";
            case ERANGE -> "it is outside a key";
            case LibcAbi.EACCES -> "a key lacks the right";
            case LibcAbi.EINVAL -> "it is not one aligned 8-byte word";
            default -> Errno.describe(errno);
          };
      String message =
          "%s through key 0x%x at iova 0x%x was refused: %s"
              .formatted(function, (Integer) arguments[0], (Long) arguments[1], why);
      throw new RdmaException(RdmaException.Reason.ACCESS_REFUSED, message, errno, 0, 0, null);
    }
  }
}
