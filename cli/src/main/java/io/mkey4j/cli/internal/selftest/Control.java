package io.mkey4j.cli.internal.selftest;

import io.mkey4j.cli.internal.device.Failure;
import java.io.IOException;
import java.io.PrintWriter;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.time.Duration;

/**
 * The TCP channel between two self-tests. A message is "MKS", a version, a type, a length and a
 * body.
 */
public final class Control implements AutoCloseable {
  /** The order is the wire format. */
  enum Type {
    OK,
    SKIP,
    ERROR,
    OFFER,
    CONNECT,
    GET,
    PUT,
    REVOKE,
    DONE
  }

  public record Message(Type type, ByteBuffer body) {}

  static final int MAX_BODY = 0xffff;
  private static final int MAGIC = 0x4d4b5302;
  private static final int HEADER = 7;

  private final Socket socket;
  private final Duration timeout;
  private boolean broken;

  private Control(Socket socket, Duration timeout) {
    this.socket = socket;
    this.timeout = timeout;
  }

  /** Takes one peer, and stops listening. */
  public static Control listen(InetSocketAddress address, Duration timeout, PrintWriter err) {
    try (ServerSocket server = new ServerSocket()) {
      server.bind(address, 1);
      server.setSoTimeout((int) timeout.toMillis());
      err.println("Listening on " + address.getHostString() + ":" + server.getLocalPort());
      return new Control(server.accept(), timeout);
    } catch (IOException e) {
      throw new Failure("no peer on " + address + ": " + e.getMessage());
    }
  }

  public static Control connect(InetSocketAddress address, Duration timeout) {
    Control control = new Control(new Socket(), timeout);
    try {
      control.socket.connect(address, (int) timeout.toMillis());
      return control;
    } catch (IOException e) {
      control.close();
      throw new Failure("cannot connect to " + address + ": " + e.getMessage());
    }
  }

  /** The address of this host that the peer is reached from. */
  InetAddress localAddress() {
    return socket.getLocalAddress();
  }

  boolean broken() {
    return broken;
  }

  ByteBuffer ask(Type type, byte[] body) {
    send(type, body);
    Message reply = receive();
    return switch (reply.type()) {
      case OK -> reply.body();
      case SKIP ->
          throw new Skip(
              "at the peer, " + text(reply.body().position(1)), reply.body().get(0) == '?');
      case ERROR -> throw new Failure("at the peer, " + text(reply.body()));
      default -> throw lost("the peer answered with " + reply.type());
    };
  }

  @SuppressWarnings("EnumOrdinal") // The version in each message covers the order.
  void send(Type type, byte[] body) {
    int length = Math.min(body.length, MAX_BODY);
    try {
      socket.setTcpNoDelay(true);
      socket
          .getOutputStream()
          .write(
              ByteBuffer.allocate(HEADER + length)
                  .putInt(MAGIC)
                  .put((byte) type.ordinal())
                  .putShort((short) length)
                  .put(body, 0, length)
                  .array());
    } catch (IOException e) {
      throw lost(String.valueOf(e.getMessage()));
    }
  }

  public Message receive() {
    long deadline = System.nanoTime() + timeout.toNanos();
    ByteBuffer header = read(HEADER, deadline);
    int magic = header.getInt();
    int type = Byte.toUnsignedInt(header.get());
    if (magic != MAGIC || type >= Type.values().length) {
      throw lost("the peer does not speak version 2 of the self-test's protocol");
    }
    return new Message(Type.values()[type], read(Short.toUnsignedInt(header.getShort()), deadline));
  }

  /** A peer's words go to a terminal and into XML, so only printable ones are kept. */
  static String text(ByteBuffer body) {
    return StandardCharsets.UTF_8.decode(body).toString().replaceAll("[^ -~]", " ");
  }

  private ByteBuffer read(int length, long deadline) {
    byte[] bytes = new byte[length];
    try {
      for (int done = 0; done < length; ) {
        socket.setSoTimeout((int) Math.max(1, (deadline - System.nanoTime()) / 1_000_000));
        int count = socket.getInputStream().read(bytes, done, length - done);
        if (count < 0) {
          throw lost("the peer hung up");
        }
        done += count;
      }
    } catch (IOException e) {
      throw lost(String.valueOf(e.getMessage()));
    }
    return ByteBuffer.wrap(bytes);
  }

  private Failure lost(String why) {
    broken = true;
    close();
    return new Failure("the control channel failed: " + why);
  }

  @Override
  public void close() {
    try {
      socket.close();
    } catch (IOException e) {
      broken = true;
    }
  }
}
