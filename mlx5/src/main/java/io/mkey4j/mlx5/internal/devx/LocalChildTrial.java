package io.mkey4j.mlx5.internal.devx;

import io.mkey4j.mlx5.internal.command.DevxKey;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.internal.os.Errno;
import io.mkey4j.verbs.internal.os.LibcAbi;
import io.mkey4j.verbs.internal.qp.QueuePeer;
import io.mkey4j.verbs.internal.seam.Pd;
import io.mkey4j.verbs.internal.seam.Peer;
import java.util.Arrays;
import org.jspecify.annotations.Nullable;

/**
 * Proves by loopback that a peer reads and writes through a key whose region has no remote right.
 */
public final class LocalChildTrial {
  private static final Access RIGHTS = Access.REMOTE_READ_WRITE;

  private LocalChildTrial() {}

  /**
   * The card's refusal, of the key or of an access; null if there is none.
   *
   * @throws RdmaException if the trial could not be finished, as with no active port
   */
  public static @Nullable RdmaException run(Pd pd, Devx devx) {
    try (ScratchRegion scratch = new ScratchRegion(pd, Access.LOCAL_WRITE, devx::releaseTrial)) {
      DevxKey key;
      try {
        key = devx.create(scratch.layout(), RIGHTS, 0, 0);
      } catch (RdmaException e) {
        if (e.isShortage() || e.errno() != LibcAbi.EREMOTEIO) {
          throw e;
        }
        return e;
      }
      try {
        return access(pd, key.value());
      } finally {
        key.destroy();
      }
    }
  }

  private static @Nullable RdmaException access(Pd pd, int rkey) {
    byte[] bytes = new byte[ScratchRegion.LENGTH];
    Arrays.fill(bytes, (byte) 1);
    try (Peer peer =
        QueuePeer.forTrial(pd)
            .orElseThrow(() -> Errno.failure("ibv_create_qp", LibcAbi.EOPNOTSUPP))) {
      peer.write(rkey, 0, bytes);
      return Arrays.equals(peer.read(rkey, 0, bytes.length), bytes)
          ? null
          : new RdmaException(RdmaException.Reason.FIRMWARE, "a read through it gave wrong bytes");
    } catch (RdmaException e) {
      if (e.reason() != RdmaException.Reason.ACCESS_REFUSED) {
        throw e;
      }
      return e;
    }
  }
}
