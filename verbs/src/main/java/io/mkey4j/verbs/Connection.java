package io.mkey4j.verbs;

import static java.util.Objects.requireNonNull;

import io.mkey4j.verbs.internal.qp.Connections;
import io.mkey4j.verbs.internal.qp.QueueChannel;
import io.mkey4j.verbs.internal.seam.PathOptions;
import io.mkey4j.verbs.internal.seam.Pd;
import io.mkey4j.verbs.internal.seam.QueueShape;
import java.net.InetAddress;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;

/**
 * A reliable connection for RDMA reads, writes, atomics and messages. Safe across threads.
 *
 * <p>Each side opens one, sends its {@link #address} by any channel, and calls {@link #connect}.
 * Post only once the peer has connected too. The peer can then use every remote key of the
 * protection domain that it learns. Nothing completes, and a long transfer does not advance, unless
 * {@link #poll} or {@link #await} is called.
 *
 * <p>Requests take effect in order: a write may send what the read before it fetched. The first
 * that fails breaks the connection: the rest fail too, and so does the peer's end. Close it, and
 * open another.
 */
public interface Connection extends AutoCloseable {
  /** The length of {@link #address()}'s result. */
  int ADDRESS_LENGTH = 32;

  /** A connection with the default options. */
  static Connection open(ProtectionDomain pd) {
    return builder(pd).open();
  }

  /** Chooses options. */
  static Builder builder(ProtectionDomain pd) {
    return new Builder(Pd.of(pd));
  }

  /** What the peer's {@link #connect} takes. It has a version, and is valid while this is open. */
  byte[] address();

  /**
   * Connects, once.
   *
   * @throws IllegalArgumentException if the bytes are no {@link #address}
   */
  void connect(byte[] peerAddress);

  /**
   * Starts reading all of {@code source}, which may be empty or of any length, into {@code target}
   * from {@code offset} on. A lease keeps its bytes until the request ends, even if it is closed
   * first. Keep any other key open until then.
   *
   * @param id what its completion is to carry
   * @return false, with nothing done, if the queue is full: collect completions and try again
   * @throws IllegalArgumentException if the range is not within {@code target}, a key lacks its
   *     right, or {@code target} is of another protection domain
   * @throws IllegalStateException if this is not connected, or is closed
   * @throws RdmaException if an earlier request has broken the connection
   */
  boolean read(long id, RemoteKey source, MemoryKey target, long offset);

  /** As {@link #read}, but it fills all of {@code target} from {@code source}'s bytes. */
  boolean write(long id, MemoryKey source, long offset, RemoteKey target);

  /**
   * As {@link #read}, but it adds to the first 8 bytes of {@code word}, which needs {@code
   * REMOTE_ATOMIC} and an iova that is a multiple of 8. What they held goes to {@code result}, in
   * the native byte order. It is atomic among the peers of that card, but not against its host's
   * processors.
   */
  boolean fetchAdd(long id, RemoteKey word, long addend, MemoryKey result, long offset);

  /** As {@link #fetchAdd}, but it replaces the 8 bytes if they are as expected. */
  boolean compareSwap(
      long id, RemoteKey word, long expected, long replacement, MemoryKey result, long offset);

  /**
   * As {@link #write}, but it sends a message, which fills the peer's oldest {@link #receive}. If
   * the peer has none within half a second, it fails with {@code NO_RECEIVE}. Up to 64 bytes of a
   * pooled buffer go within the request, which saves the card fetching them.
   *
   * @param length from 0 to the port's largest message, which is usually 1 GiB
   * @throws IllegalStateException if this was opened without {@link Builder#messages}
   */
  boolean send(long id, MemoryKey source, long offset, int length);

  /**
   * As {@link #read}, but it gives room for one of the peer's messages, and may come before {@link
   * #connect}. A longer message breaks the connection. Receives complete in their own order.
   *
   * @throws IllegalStateException if this was opened without {@link Builder#messages}
   */
  boolean receive(long id, MemoryKey target, long offset, int length);

  /**
   * Runs code that starts requests, and gives them to the card together: when it returns, at a
   * {@link #poll}, or once there are 64. That costs one call and one doorbell for all.
   */
  void batch(Runnable requests);

  /** The device's port that it uses. */
  int port();

  /** The index of its GID in that port's table. */
  int gidIndex();

  /** That GID, as {@code ibv_devinfo -v} shows it. */
  String gid();

  /**
   * Whether no request can succeed any more: one has failed, this end has refused one of the
   * peer's, or the device is lost. It asks the card. A peer that has merely gone shows only in a
   * request's {@code TIMEOUT}.
   */
  boolean isBroken();

  /** The completions that have come, in the order of their requests. It does not wait. */
  List<Completion> poll();

  /**
   * As {@link #poll}, but it waits for the first, by polling with growing pauses. The result is
   * empty if nothing is in flight, the time runs out, or the thread is interrupted, whose status
   * then stays set.
   */
  List<Completion> await(Duration timeout);

  /** The requests and receives whose completions have not been collected. */
  int inFlight();

  /**
   * Drops what is in flight, whose memory the card then leaves alone. Call it before the domain
   * closes. Idempotent.
   */
  @Override
  void close();

  /**
   * Options. Those that are not set come from the {@code verbs.*} settings of the PD's key domain.
   * A bad value throws {@link IllegalArgumentException} at once.
   */
  final class Builder {
    private static final int MAX_DEPTH = 4096;

    private final Pd pd;
    private int depth = 128;
    private int receives;
    private @Nullable QueueChannel channel;
    private int port = PathOptions.AUTO;
    private int gidIndex = PathOptions.AUTO;
    private int pkey = PathOptions.AUTO;
    private int serviceLevel = PathOptions.AUTO;
    private int trafficClass = PathOptions.AUTO;
    private int ackMillis = PathOptions.AUTO;
    private int retries = PathOptions.AUTO;
    private @Nullable InetAddress localAddress;

    private Builder(Pd pd) {
      this.pd = pd;
    }

    /** How many requests may be in flight, from 1 to 4,096. The default is 128. */
    public Builder depth(int requests) {
      depth = within("depth", requests, 1, MAX_DEPTH);
      return this;
    }

    /** Allows messages, with room for so many receives, from 1 to 4,096. */
    public Builder messages(int count) {
      receives = within("messages", count, 1, MAX_DEPTH);
      return this;
    }

    /** The channel that tells of its completions. It must be of the same protection domain. */
    public Builder channel(CompletionChannel events) {
      channel = QueueChannel.of(events, pd);
      return this;
    }

    /** The device's port. The default is an active one. */
    public Builder port(int number) {
      port = within("port", number, 1, 255);
      return this;
    }

    /**
     * The port's GID. By default a link-local address comes last; then RoCE v2 comes first, then
     * IPv4, then the lowest index.
     */
    public Builder gidIndex(int index) {
      gidIndex = within("gidIndex", index, 0, 255);
      return this;
    }

    /**
     * Prefers the GID of this address, such as that of the channel by which the peer is reached.
     */
    public Builder localAddress(InetAddress address) {
      localAddress = requireNonNull(address, "address");
      return this;
    }

    /**
     * The InfiniBand partition, by its P_Key. By default the first of which the port is a full
     * member.
     */
    public Builder pkey(int value) {
      pkey = within("pkey", value, 1, PathOptions.MAX_PKEY);
      return this;
    }

    /** From 0, the default, to 15. */
    public Builder serviceLevel(int level) {
      serviceLevel = within("serviceLevel", level, 0, PathOptions.MAX_SERVICE_LEVEL);
      return this;
    }

    /**
     * From 0 to 255: four times the DSCP, plus the ECN bits. With RoCE v2 the default is the port's
     * own, or else 106.
     */
    public Builder trafficClass(int value) {
      trafficClass = within("trafficClass", value, 0, PathOptions.MAX_BYTE);
      return this;
    }

    /**
     * How long each try waits for the peer at least, from a millisecond to an hour. The default is
     * a second.
     */
    public Builder ackTimeout(Duration timeout) {
      long millis = TimeUnit.MILLISECONDS.convert(requireNonNull(timeout, "timeout"));
      ackMillis = within("ackTimeout in milliseconds", millis, 1, PathOptions.MAX_ACK_MILLIS);
      return this;
    }

    /** How often a request is tried again, from 0 to 7, which is the default. */
    public Builder retries(int count) {
      retries = within("retries", count, 0, PathOptions.MAX_RETRIES);
      return this;
    }

    /**
     * Makes the queue pair.
     *
     * @throws RdmaException with {@code UNAVAILABLE} if no active port has a GID that fits
     */
    public Connection open() {
      return Connections.openCounted(
          pd,
          new QueueShape(depth, receives),
          channel,
          new PathOptions(
              port, gidIndex, localAddress, pkey, serviceLevel, trafficClass, ackMillis, retries));
    }

    private static int within(String name, long value, int least, int most) {
      if (value < least || value > most) {
        throw new IllegalArgumentException(
            "%s must be from %s to %s, not %s".formatted(name, least, most, value));
      }
      return (int) value;
    }
  }
}
