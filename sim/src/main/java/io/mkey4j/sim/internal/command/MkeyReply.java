package io.mkey4j.sim.internal.command;

import static io.mkey4j.sim.internal.command.Refusal.BAD_OUTPUT_LENGTH;
import static io.mkey4j.sim.internal.command.Refusal.require;

import java.nio.ByteBuffer;

/** The answer to QUERY_MKEY, as far as it is modelled: the free bit, the rights and the bounds. */
public final class MkeyReply {
  private static final int SIZE = 304;

  private MkeyReply() {}

  public static void free(ByteBuffer out) {
    checkSize(out);
    out.putInt(16, 0x40000000);
  }

  public static void live(ByteBuffer out, int access, long start, long length) {
    checkSize(out);
    int rights =
        (Right.REMOTE_ATOMIC.in(access) ? 0x4000 : 0)
            | (Right.REMOTE_WRITE.in(access) ? 0x2000 : 0)
            | (Right.REMOTE_READ.in(access) ? 0x1000 : 0)
            | (Right.LOCAL_WRITE.in(access) ? 0x800 : 0)
            | 0x400;
    out.putInt(16, rights).putLong(32, start).putLong(40, length);
  }

  private static void checkSize(ByteBuffer out) {
    require(out.capacity() >= SIZE, BAD_OUTPUT_LENGTH, "a key's query has 304 bytes of output");
  }
}
