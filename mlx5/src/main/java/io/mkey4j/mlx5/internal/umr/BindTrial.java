package io.mkey4j.mlx5.internal.umr;

import io.mkey4j.mlx5.internal.command.DevxKey;
import io.mkey4j.mlx5.internal.command.KeyLayout;
import io.mkey4j.mlx5.internal.devx.Devx;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.internal.os.Errno;
import io.mkey4j.verbs.internal.os.Libc;
import io.mkey4j.verbs.internal.os.LibcAbi;
import io.mkey4j.verbs.internal.qp.QueuePeer;
import io.mkey4j.verbs.internal.seam.Mr;
import io.mkey4j.verbs.internal.seam.Pd;
import io.mkey4j.verbs.internal.seam.Peer;
import io.mkey4j.verbs.internal.util.Teardown;
import java.util.Arrays;
import java.util.concurrent.ThreadLocalRandom;
import org.jspecify.annotations.Nullable;

/** Proves by loopback that a pooled key shows exactly its bytes, and none once invalidated. */
public final class BindTrial {
  /**
   * Why a trial did not pass. The text names no address or key, so it is the same each time.
   *
   * @param wrongAnswer whether the card misbehaved; if not, the trial could not be finished
   */
  public record Failure(String why, boolean wrongAnswer, @Nullable RdmaException cause) {}

  /** The bytes that the trial's key shows. */
  public static final int LENGTH = 64;

  // The key lies well within its region, and its start and its entry are unlike within a page.
  private static final int REGION_SIZE = 4096;
  private static final int ENTRY_OFFSET = 1001;
  private static final int START_OFFSET = 2019;
  private static final int TAG = 1;

  private final Pd pd;
  private final Devx devx;
  private final UmrPoster poster;
  private long address;
  private @Nullable Mr region;
  private @Nullable Peer peer;
  private @Nullable DevxKey key;
  private String step = "mapping memory";

  private BindTrial(Pd pd, Devx devx, UmrPoster poster) {
    this.pd = pd;
    this.devx = devx;
    this.poster = poster;
  }

  /** Null if it passes. The poster's queue must be open. All that the trial makes is released. */
  public static @Nullable Failure run(Pd pd, Devx devx, UmrPoster poster) {
    BindTrial trial = new BindTrial(pd, devx, poster);
    Runnable release = trial::release;
    try {
      Failure failure = trial.attempt();
      devx.releaseTrial(release);
      return failure;
    } catch (Throwable e) {
      Teardown.undo(e, () -> devx.releaseTrial(release));
      throw e;
    }
  }

  private @Nullable Failure attempt() {
    try {
      return steps();
    } catch (RdmaException e) {
      boolean refused = e.errno() == LibcAbi.EREMOTEIO;
      String answer =
          refused
              ? "firmware's status 0x" + Integer.toHexString(e.status())
              : e.errno() != 0 ? Errno.describe(e.errno()) : e.reason().toString();
      return new Failure(step + " failed with " + answer, refused && !e.isShortage(), e);
    }
  }

  private @Nullable Failure steps() {
    byte[] bytes = new byte[REGION_SIZE];
    ThreadLocalRandom.current().nextBytes(bytes);
    address = Libc.mapAnonymous(REGION_SIZE);
    Libc.view(address, REGION_SIZE).put(bytes);
    step = "registering a page";
    region = pd.register(address, REGION_SIZE, address, Access.LOCAL_READ.verbsFlags());
    step = "connecting by loopback";
    peer = QueuePeer.open(pd).orElse(null);
    if (peer == null) {
      return new Failure("the device has no queue pairs to read with", false, null);
    }
    step = "creating a free key";
    key = devx.createFree();
    step = "reading by loopback";
    return check(
        peer,
        key.value() | TAG,
        new KeyLayout.Entry(LENGTH, region.lkey(), address + ENTRY_OFFSET),
        Arrays.copyOfRange(bytes, ENTRY_OFFSET, ENTRY_OFFSET + LENGTH));
  }

  private @Nullable Failure check(Peer reader, int rkey, KeyLayout.Entry entry, byte[] expected) {
    long iova =
        (ThreadLocalRandom.current().nextLong(1L << 61, 1L << 62) & -REGION_SIZE) + START_OFFSET;
    boolean setsAtomic = devx.capabilities().atomicKeys();
    Failure failure =
        complete(UmrRequest.bind(rkey, entry, iova, Access.REMOTE_READ, setsAtomic), "the bind");
    if (failure != null) {
      return failure;
    }
    byte[] read = readUnlessRefused(reader, rkey, iova, LENGTH);
    if (read == null) {
      return wrong("a read through the key was refused");
    } else if (!Arrays.equals(read, expected)) {
      return wrong("a read through the key gave wrong bytes");
    } else if (readUnlessRefused(reader, rkey, iova + LENGTH, 1) != null) {
      return wrong("a read beside the key was allowed");
    }
    failure = complete(UmrRequest.invalidate(rkey), "the invalidation");
    if (failure == null && readUnlessRefused(reader, rkey, iova, LENGTH) != null) {
      return wrong("a read after the invalidation was allowed");
    }
    return failure;
  }

  private @Nullable Failure complete(UmrRequest request, String name) {
    poster.submit(request);
    String why = poster.await(request);
    return why == null ? null : new Failure(name + " failed: " + why, request.wasRefused(), null);
  }

  private static byte @Nullable [] readUnlessRefused(Peer reader, int rkey, long iova, int length) {
    try {
      return reader.read(rkey, iova, length);
    } catch (RdmaException e) {
      if (e.reason() != RdmaException.Reason.ACCESS_REFUSED) {
        throw e;
      }
      return null;
    }
  }

  private static Failure wrong(String why) {
    return new Failure(why, true, null);
  }

  private void release() {
    Teardown.all(this::closePeer, this::destroyKey, this::unpin);
  }

  private void closePeer() {
    if (peer != null) {
      peer.close();
      peer = null;
    }
  }

  private void destroyKey() {
    if (key != null) {
      key.destroy();
      key = null;
    }
  }

  private void unpin() {
    if (region != null) {
      region.release();
      region = null;
    }
    if (address != 0) {
      Libc.munmap(address, REGION_SIZE);
      address = 0;
    }
  }
}
