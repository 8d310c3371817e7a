package io.mkey4j.examples.store;

import io.mkey4j.ksm.BufferPool;
import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.ksm.PooledBuffer;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.Connection;
import io.mkey4j.verbs.RemoteKey;
import java.io.IOException;
import java.net.Socket;
import java.nio.charset.StandardCharsets;
import java.time.Duration;

/** A client of {@link StoreServer}. One thread at a time. */
public final class StoreClient implements AutoCloseable {
  private static final Duration PATIENCE = Duration.ofMinutes(1);

  private final Socket socket;
  private final Channel channel;
  private final BufferPool pool;
  private final Connection connection;

  /**
   * Takes over the socket. {@code card} is the index of the server's card that the domain's can
   * reach.
   */
  public StoreClient(Socket socket, int card, KeyDomain domain) throws IOException {
    this.socket = socket;
    this.channel = Channel.of(socket);
    this.pool = domain.pool(Access.LOCAL_WRITE);
    this.connection = Connection.open(domain.protectionDomain());
    try {
      channel.out().write(card);
      channel.connect(connection);
    } catch (IOException | RuntimeException e) {
      close();
      throw e;
    }
  }

  /**
   * The arguments are the server's host, port and card, this host's card, a name, and to store it a
   * text.
   */
  public static void main(String[] arguments) throws IOException {
    try (KeyDomain domain = KeyDomain.open(arguments[3]);
        StoreClient client =
            new StoreClient(
                new Socket(arguments[0], Integer.parseInt(arguments[1])),
                Integer.parseInt(arguments[2]),
                domain)) {
      if (arguments.length > 5) {
        client.put(arguments[4], arguments[5].getBytes(StandardCharsets.UTF_8));
      }
      System.out.println(new String(client.get(arguments[4]), StandardCharsets.UTF_8));
    }
  }

  /** The value has from 1 byte to 4 MiB. */
  public void put(String name, byte[] value) throws IOException {
    try (PooledBuffer buffer = pool.take(value.length)) {
      buffer.view().put(value);
      connection.write(0, buffer, 0, beginPut(name, value.length));
      finish();
    }
  }

  /** No bytes if there is no such value. */
  public byte[] get(String name) throws IOException {
    RemoteKey key = beginGet(name);
    try (PooledBuffer buffer = pool.take(key.length())) {
      connection.read(0, key, buffer, 0);
      finish();
      byte[] value = new byte[(int) key.length()];
      buffer.view().get(value);
      return value;
    }
  }

  @Override
  public void close() throws IOException {
    try (socket;
        pool) {
      connection.close();
    }
  }

  RemoteKey beginPut(String name, int length) throws IOException {
    channel.out().write(Channel.PUT);
    channel.out().writeUTF(name);
    channel.out().writeInt(length);
    return awaitKey();
  }

  RemoteKey beginGet(String name) throws IOException {
    channel.out().write(Channel.GET);
    channel.out().writeUTF(name);
    return awaitKey();
  }

  private RemoteKey awaitKey() throws IOException {
    channel.out().flush();
    return RemoteKey.decode(channel.receive(RemoteKey.ENCODED_LENGTH));
  }

  private void finish() throws IOException {
    connection.await(PATIENCE).stream()
        .findFirst()
        .orElseThrow(() -> new IOException("the transfer did not end"))
        .check();
    channel.sayDone();
    channel.awaitDone();
  }
}
