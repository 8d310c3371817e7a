package io.mkey4j.examples.store;

import io.mkey4j.verbs.Connection;
import java.io.BufferedOutputStream;
import java.io.DataInputStream;
import java.io.DataOutputStream;
import java.io.IOException;
import java.net.Socket;

/** The control channel between a client and the server. */
record Channel(DataInputStream in, DataOutputStream out) {
  /** With a name. The answer is a key to read, which is empty if there is no such value. */
  static final int GET = 1;

  /** With a name and a length. The answer is a key to write. */
  static final int PUT = 2;

  /** The client has finished with the key; the server says the same once the key is dead. */
  static final int DONE = 3;

  static Channel of(Socket socket) throws IOException {
    socket.setTcpNoDelay(true);
    return new Channel(
        new DataInputStream(socket.getInputStream()),
        new DataOutputStream(new BufferedOutputStream(socket.getOutputStream())));
  }

  /** When this returns, both ends are connected. */
  void connect(Connection connection) throws IOException {
    send(connection.address());
    connection.connect(receive(Connection.ADDRESS_LENGTH));
    sayDone();
    awaitDone();
  }

  void send(byte[] bytes) throws IOException {
    out.write(bytes);
    out.flush();
  }

  byte[] receive(int length) throws IOException {
    byte[] bytes = new byte[length];
    in.readFully(bytes);
    return bytes;
  }

  void sayDone() throws IOException {
    send(new byte[] {DONE});
  }

  void awaitDone() throws IOException {
    if (in.readByte() != DONE) {
      throw new IOException("the other side is out of step");
    }
  }
}
