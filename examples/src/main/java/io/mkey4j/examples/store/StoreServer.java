package io.mkey4j.examples.store;

import io.mkey4j.ksm.BufferPool;
import io.mkey4j.ksm.Grant;
import io.mkey4j.ksm.GrantScope;
import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.ksm.Lease;
import io.mkey4j.ksm.SharedBuffer;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.Connection;
import java.io.IOException;
import java.net.ServerSocket;
import java.net.Socket;
import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Keeps values in one pool, and serves them on several cards. Each client has a scope, which ends
 * its keys and connections when it dies or stalls.
 */
public final class StoreServer {
  private static final Logger LOG = LoggerFactory.getLogger(StoreServer.class);
  private static final int MAX_VALUE = 4 << 20;

  private final List<KeyDomain> cards;
  private final Duration timeout;
  private final BufferPool pool;
  private final Map<String, SharedBuffer> values = new HashMap<>();

  /**
   * It all ends with the domains. A client is dropped once it has been silent for {@code timeout}.
   */
  public StoreServer(List<KeyDomain> cards, Duration timeout) {
    this.cards = List.copyOf(cards);
    this.timeout = timeout;
    this.pool =
        cards
            .get(0)
            .poolBuilder(Access.LOCAL_WRITE)
            .grantOnly(Access.REMOTE_READ_WRITE)
            .maxBytes(256 << 20)
            .build();
  }

  /** The arguments are a port, and each card's name or address. */
  public static void main(String[] arguments) throws IOException {
    List<KeyDomain> cards = Stream.of(arguments).skip(1).map(KeyDomain::open).toList();
    try (ServerSocket listener = new ServerSocket(Integer.parseInt(arguments[0]))) {
      new StoreServer(cards, Duration.ofSeconds(30)).serve(listener);
    }
  }

  /** Gives each client a thread, until the listener closes. */
  public void serve(ServerSocket listener) throws IOException {
    while (true) {
      Socket socket = listener.accept();
      new Thread(() -> serve(socket), "store-client").start();
    }
  }

  /** Returns when the client has gone. */
  void serve(Socket socket) {
    try (GrantScope client =
        cards.get(0).scope("client " + socket.getRemoteSocketAddress(), timeout)) {
      Channel channel = Channel.of(client.own(socket));
      KeyDomain card = cards.get(channel.in().readUnsignedByte());
      channel.connect(client.own(Connection.open(card.protectionDomain())));
      for (int request = channel.in().read(); request >= 0; request = channel.in().read()) {
        client.renew();
        String name = channel.in().readUTF();
        if (request == Channel.PUT) {
          put(client, channel, card, name);
        } else {
          get(client, channel, card, name);
        }
        channel.sayDone();
      }
    } catch (IOException | RuntimeException e) {
      LOG.info("dropped the client {}: {}", socket.getRemoteSocketAddress(), e.toString());
    }
  }

  private void get(GrantScope client, Channel channel, KeyDomain card, String name)
      throws IOException {
    try (Lease value = lease(name, card)) {
      lend(client, channel, value, Access.REMOTE_READ);
    }
  }

  // A value is visible only once it is whole, and its writer's key is dead.
  private void put(GrantScope client, Channel channel, KeyDomain card, String name)
      throws IOException {
    int length = channel.in().readInt();
    if (length < 1 || length > MAX_VALUE) {
      throw new IOException("a value has from 1 to %s bytes, not %s".formatted(MAX_VALUE, length));
    }
    SharedBuffer unused = SharedBuffer.take(pool, length);
    try (Lease value = unused.leaseOn(card)) {
      lend(client, channel, value, Access.REMOTE_WRITE);
      unused = replace(name, unused);
    } finally {
      // Whoever still reads an old value has a lease, which keeps it.
      if (unused != null) {
        unused.release();
      }
    }
  }

  private static void lend(GrantScope client, Channel channel, Lease value, Access access)
      throws IOException {
    try (Grant grant = client.grant(value, access)) {
      channel.send(grant.remote().encode());
      channel.awaitDone();
    }
  }

  private synchronized Lease lease(String name, KeyDomain card) {
    SharedBuffer value = values.get(name);
    return value != null ? value.leaseOn(card) : pool.take(0);
  }

  private synchronized @Nullable SharedBuffer replace(String name, SharedBuffer value) {
    return values.put(name, value);
  }
}
