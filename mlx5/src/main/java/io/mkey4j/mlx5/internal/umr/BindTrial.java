package io.mkey4j.mlx5.internal.umr;

import static java.util.Objects.requireNonNull;

import io.mkey4j.mlx5.internal.command.DevxKey;
import io.mkey4j.mlx5.internal.command.KeyLayout;
import io.mkey4j.mlx5.internal.command.KeyState;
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
import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.concurrent.ThreadLocalRandom;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * Proves that a pooled key shows exactly its bytes, and none once invalidated.
 *
 * <p>It makes only accesses that should succeed, and asks firmware for the rest. A refused access
 * is a line in the kernel's log and an event for the context's owner (Linux, hw/mlx5/qp.c,
 * mlx5_ib_qp_event), so those are left to the self-test.
 */
public final class BindTrial {
  /**
   * Why a trial did not pass. The text names no address or key, so it is the same each time.
   *
   * @param wrongAnswer whether the card misbehaved; if not, the trial could not be finished
   */
  public record Failure(String why, boolean wrongAnswer, @Nullable RdmaException cause) {}

  /** The most bytes that the trial's key shows. */
  public static final int LENGTH = 64;

  // The key lies well within its region, and its start and its entry are unlike within a page.
  private static final int REGION_SIZE = 4096;
  private static final int ENTRY_OFFSET = 1001;
  private static final int START_OFFSET = 2019;

  private final Pd pd;
  private final Devx devx;
  private final UmrPoster poster;
  private final Consumer<RdmaException> unqueried;
  private long address;
  private @Nullable Mr region;
  private @Nullable Peer peer;
  private @Nullable DevxKey key;
  private String step = "mapping memory";

  private BindTrial(Pd pd, Devx devx, UmrPoster poster, Consumer<RdmaException> unqueried) {
    this.pd = pd;
    this.devx = devx;
    this.poster = poster;
    this.unqueried = unqueried;
  }

  /**
   * Null if it passes. The poster's queue must be open. All that the trial makes is released.
   *
   * @param unqueried is told if QUERY_MKEY is refused, which is no failure
   */
  public static @Nullable Failure run(
      Pd pd, Devx devx, UmrPoster poster, Consumer<RdmaException> unqueried) {
    BindTrial trial = new BindTrial(pd, devx, poster, unqueried);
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
      if (e.reason() == RdmaException.Reason.ACCESS_REFUSED) {
        return wrong(step + " was refused");
      }
      boolean refused = e.errno() == LibcAbi.EREMOTEIO;
      String answer =
          refused
              ? "firmware's status 0x" + Integer.toHexString(e.status())
              : e.errno() != 0 ? Errno.describe(e.errno()) : e.reason().toString();
      return new Failure(step + " failed with " + answer, refused && !e.isShortage(), e);
    }
  }

  private @Nullable Failure steps() {
    address = Libc.mapAnonymous(REGION_SIZE);
    Libc.view(address, REGION_SIZE).put(randomBytes(REGION_SIZE));
    step = "registering a page";
    region = pd.register(address, REGION_SIZE, address, Access.LOCAL_WRITE.verbsFlags());
    step = "connecting by loopback";
    peer = QueuePeer.forTrial(pd).orElse(null);
    if (peer == null) {
      return new Failure("the device has no queue pairs to read with", false, null);
    }
    step = "creating a free key";
    key = devx.createFree();
    Failure failure = use(1, ENTRY_OFFSET, LENGTH, Access.REMOTE_READ_WRITE);
    // Fewer bytes and rights, so that whatever the first bind leaves behind shows.
    return failure != null ? failure : use(2, 2 * ENTRY_OFFSET, LENGTH / 2, Access.REMOTE_READ);
  }

  /** Binds the key to part of the region, moves bytes through it, and invalidates it. */
  private @Nullable Failure use(int tag, int offset, int length, Access access) {
    int rkey = requireNonNull(key).value() | tag;
    long iova =
        (ThreadLocalRandom.current().nextLong(1L << 61, 1L << 62) & -REGION_SIZE) + START_OFFSET;
    KeyLayout.Entry entry =
        new KeyLayout.Entry(length, requireNonNull(region).lkey(), address + offset);
    Failure failure =
        complete(
            new UmrRequest().bind(rkey, entry, iova, access, devx.capabilities().atomicKeys()),
            "the bind");
    if (failure == null) {
      failure = checkBound(iova, length, access);
    }
    if (failure == null) {
      failure = moveBytes(rkey, iova, offset, length, access);
    }
    if (failure == null) {
      failure = complete(new UmrRequest().invalidate(rkey), "the invalidation");
    }
    return failure != null ? failure : checkFree();
  }

  private @Nullable Failure checkBound(long iova, int length, Access access) {
    KeyState state = query();
    if (state == null) {
      return null;
    } else if (state.free() || state.start() != iova || state.length() != length) {
      return wrong("firmware shows other bounds than were bound");
    }
    return state.hasRightsOf(access) ? null : wrong("firmware shows other rights than were bound");
  }

  private @Nullable Failure checkFree() {
    KeyState state = query();
    return state == null || state.free()
        ? null
        : wrong("firmware shows the key as live after its invalidation");
  }

  // No driver's source shows that every firmware answers this for a user's context.
  private @Nullable KeyState query() {
    step = "querying the key";
    try {
      return devx.query(requireNonNull(key));
    } catch (RdmaException e) {
      if (e.isShortage() || e.reason() == RdmaException.Reason.DEVICE_LOST) {
        throw e;
      }
      unqueried.accept(e);
      return null;
    }
  }

  private @Nullable Failure moveBytes(int rkey, long iova, int offset, int length, Access access) {
    Peer loopback = requireNonNull(peer);
    ByteBuffer memory = Libc.view(address, REGION_SIZE);
    byte[] expected = new byte[REGION_SIZE];
    memory.get(0, expected);
    step = "a read through the key";
    if (!Arrays.equals(
        loopback.read(rkey, iova, length), Arrays.copyOfRange(expected, offset, offset + length))) {
      return wrong("a read through the key gave wrong bytes");
    } else if (!access.includes(Access.REMOTE_WRITE)) {
      return null;
    }
    step = "a write through the key";
    byte[] written = randomBytes(length);
    loopback.write(rkey, iova, written);
    System.arraycopy(written, 0, expected, offset, length);
    // A write completes when it has arrived. Only a read behind it waits until it is in memory.
    return Arrays.equals(loopback.read(rkey, iova, length), written)
            && memory.equals(ByteBuffer.wrap(expected))
        ? null
        : wrong("a write through the key left wrong bytes");
  }

  private @Nullable Failure complete(UmrRequest request, String name) {
    poster.submit(request);
    String why = poster.await(request);
    return why == null ? null : new Failure(name + " failed: " + why, request.wasRefused(), null);
  }

  private static byte[] randomBytes(int length) {
    byte[] bytes = new byte[length];
    ThreadLocalRandom.current().nextBytes(bytes);
    return bytes;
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
