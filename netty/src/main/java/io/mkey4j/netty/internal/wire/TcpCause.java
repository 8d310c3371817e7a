package io.mkey4j.netty.internal.wire;

import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.RdmaException.Reason;
import java.util.Locale;
import java.util.stream.Stream;

/** Why a channel goes on over TCP. */
public enum TcpCause {
  /** It is being closed, so this is no fallback. */
  CLOSING(0, "is closing"),
  NO_CARD(1, "has no working card"),
  NO_PATH(2, "cannot reach the other by RDMA"),
  NO_ROOM(3, "has no room for a queue pair and its buffers"),
  UNKNOWN_VERSION(4, "does not know the other's version of the handshake"),
  PLAIN_PEER(5, "has met a peer that does not shake hands");

  /** Its number in the handshake. */
  public final int code;

  public final String description;

  TcpCause(int code, String description) {
    this.code = code;
    this.description = description;
  }

  /** A later version may have more. */
  public static TcpCause ofCode(int code) {
    return Stream.of(values())
        .filter(cause -> cause.code == code)
        .findAny()
        .orElse(UNKNOWN_VERSION);
  }

  public static TcpCause of(Throwable refusal) {
    if (!(refusal instanceof RdmaException e)) {
      return refusal instanceof OutOfMemoryError ? NO_ROOM : NO_CARD;
    } else if (e.isShortage() || e.reason() == Reason.LIMIT) {
      return NO_ROOM;
    }
    return e.reason() == Reason.DEVICE_LOST ? NO_CARD : NO_PATH;
  }

  /** Its name in the statistics. */
  @Override
  public String toString() {
    return name().toLowerCase(Locale.ROOT);
  }
}
