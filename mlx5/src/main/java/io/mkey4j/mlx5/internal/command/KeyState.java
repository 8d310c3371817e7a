package io.mkey4j.mlx5.internal.command;

import io.mkey4j.mlx5.internal.command.Commands.Header;
import io.mkey4j.mlx5.internal.command.Commands.QueryKey;
import io.mkey4j.verbs.Access;
import java.nio.ByteBuffer;

/** What QUERY_MKEY says that a key lets a peer do. If it is free, the rest means nothing. */
public record KeyState(
    boolean free, long start, long length, boolean reads, boolean writes, boolean atomics) {

  /** Asks firmware, which causes no error on any queue pair. */
  public static KeyState query(Firmware firmware, DevxKey key) {
    ByteBuffer command = ByteBuffer.allocate(Header.SIZE);
    Header.OPCODE.set(command, QueryKey.OPCODE);
    QueryKey.INDEX.set(command, key.value() >>> 8);
    ByteBuffer reply =
        firmware.query("QUERY_MKEY", key.handle(), command.array(), QueryKey.REPLY_SIZE);
    return new KeyState(
        QueryKey.FREE.isSet(reply),
        QueryKey.START.get(reply),
        QueryKey.LENGTH.get(reply),
        QueryKey.REMOTE_READ.isSet(reply),
        QueryKey.REMOTE_WRITE.isSet(reply),
        QueryKey.ATOMIC.isSet(reply));
  }

  /** Whether its remote rights are exactly those of {@code access}. */
  public boolean hasRightsOf(Access access) {
    return reads == access.includes(Access.REMOTE_READ)
        && writes == access.includes(Access.REMOTE_WRITE)
        && atomics == access.includes(Access.REMOTE_ATOMIC);
  }
}
