package io.mkey4j.verbs;

import static java.util.Objects.requireNonNull;

import io.mkey4j.verbs.internal.qp.QueueConnection;
import io.mkey4j.verbs.internal.seam.Pd;
import java.net.InetAddress;
import java.time.Duration;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * A reliable connection for RDMA reads and writes. Safe across threads.
 *
 * <p>Each side opens one, sends its {@link #address} by any channel, and calls {@link #connect}.
 * Post only once the peer has connected too. The peer can then use every remote key of the
 * protection domain that it learns. Nothing completes, and a long transfer does not advance, unless
 * {@link #poll} or {@link #await} is called.
 *
 * <p>The first request that fails breaks the connection: the rest fail too, and so does the peer's
 * end. Close it, and open another.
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

  /** The completions that have come, in the order of their requests. It does not wait. */
  List<Completion> poll();

  /**
   * As {@link #poll}, but it waits for the first, by polling with growing pauses. The result is
   * empty if nothing is in flight, the time runs out, or the thread is interrupted, whose status
   * then stays set.
   */
  List<Completion> await(Duration timeout);

  /** The requests whose completions have not been collected. */
  int inFlight();

  /**
   * Drops what is in flight, whose memory the card then leaves alone. Call it before the domain
   * closes. Idempotent.
   */
  @Override
  void close();

  /** Options. A bad value throws {@link IllegalArgumentException} at once. */
  final class Builder {
    private static final int MAX_DEPTH = 4096;

    private final Pd pd;
    private int depth = 128;
    private int port;
    private int gidIndex = -1;
    private @Nullable InetAddress localAddress;

    private Builder(Pd pd) {
      this.pd = pd;
    }

    /** How many requests may be in flight, from 1 to 4,096. The default is 128. */
    public Builder depth(int requests) {
      depth = within("depth", requests, 1, MAX_DEPTH);
      return this;
    }

    /** The device's port. The default is an active one. */
    public Builder port(int number) {
      port = within("port", number, 1, 255);
      return this;
    }

    /** The port's GID. By default RoCE v2 comes first, and then IPv4. */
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
     * Makes the queue pair.
     *
     * @throws RdmaException with {@code UNAVAILABLE} if no active port has a GID that fits
     */
    public Connection open() {
      return QueueConnection.open(pd, depth, port, gidIndex, localAddress);
    }

    private static int within(String name, int value, int least, int most) {
      if (value < least || value > most) {
        throw new IllegalArgumentException(
            "%s must be from %s to %s, not %s".formatted(name, least, most, value));
      }
      return value;
    }
  }
}
