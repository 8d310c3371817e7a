package io.mkey4j.mlx5.internal.command;

import io.mkey4j.verbs.RdmaException;
import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.HexFormat;

/** The cause of a firmware refusal. The bytes name keys, so they stay out of the message. */
public final class RefusedCommand extends RuntimeException {
  private static final long serialVersionUID = 1;
  private static final int SECRET_FROM = 32;
  private static final int SECRET_TO = 64;

  private final byte[] command;

  RefusedCommand(byte[] in, RdmaException cause) {
    super(cause.getMessage(), cause);
    command = in.clone();
    // The only other commands this long are export and import, with the access key in one place.
    if (in.length >= SECRET_TO
        && Commands.Header.OPCODE.get(ByteBuffer.wrap(in)) != Commands.CreateKey.OPCODE) {
      Arrays.fill(command, SECRET_FROM, SECRET_TO, (byte) 0);
    }
  }

  /** The command as it was sent, with an export's access key zeroed. */
  public String hex() {
    return HexFormat.of().formatHex(command);
  }
}
