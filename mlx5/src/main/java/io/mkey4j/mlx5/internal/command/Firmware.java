package io.mkey4j.mlx5.internal.command;

import io.mkey4j.mlx5.internal.command.Commands.Header;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.RdmaException.Reason;
import io.mkey4j.verbs.internal.os.Errno;
import io.mkey4j.verbs.internal.os.LibcAbi;
import io.mkey4j.verbs.internal.util.Teardown;
import java.nio.ByteBuffer;
import java.util.function.Consumer;
import java.util.function.Supplier;
import java.util.function.ToIntFunction;

/** Sends commands, and turns a refusal into an exception with errno, status and syndrome. */
public final class Firmware {
  private static final int LIMIT_EXCEEDED = 8;
  private static final int NO_RESOURCES = 0xf;

  private final DevxChannel channel;

  public Firmware(DevxChannel channel) {
    this.channel = channel;
  }

  public ByteBuffer general(String command, byte[] in, int replySize) {
    return send(command, in, replySize, out -> channel.general(in, out));
  }

  ByteBuffer query(String command, DevxChannel.Handle object, byte[] in, int replySize) {
    return send(command, in, replySize, out -> channel.query(object, in, out));
  }

  private static ByteBuffer send(String command, byte[] in, int replySize, Consumer<byte[]> call) {
    byte[] out = new byte[replySize];
    try {
      call.accept(out);
      return ByteBuffer.wrap(out);
    } catch (RdmaException e) {
      throw refusal(command, e, in, out);
    }
  }

  /** Makes an object, and from its reply a key. If that fails, the object is destroyed. */
  public DevxKey create(
      Supplier<String> command, byte[] in, int replySize, ToIntFunction<ByteBuffer> valueOf) {
    byte[] out = new byte[replySize];
    DevxChannel.Handle handle;
    try {
      handle = channel.create(in, out);
    } catch (RdmaException e) {
      throw refusal(command.get(), e, in, out);
    }
    try {
      return new DevxKey(valueOf.applyAsInt(ByteBuffer.wrap(out)), handle);
    } catch (Throwable e) {
      Teardown.undo(e, handle::destroy);
      throw e;
    }
  }

  private static RdmaException refusal(String command, RdmaException cause, byte[] in, byte[] out) {
    if (cause.errno() != LibcAbi.EREMOTEIO) {
      return Errno.explained(cause, cause.reason(), command + ": " + cause.getMessage());
    }
    int status = (int) Header.STATUS.get(ByteBuffer.wrap(out));
    int syndrome = (int) Header.SYNDROME.get(ByteBuffer.wrap(out));
    String message =
        "firmware refused %s with %s, status 0x%x (%s), syndrome 0x%x"
            .formatted(
                command, Errno.describe(cause.errno()), status, statusName(status), syndrome);
    return new RdmaException(
        status == LIMIT_EXCEEDED ? Reason.OUT_OF_KEYS : Reason.FIRMWARE,
        message,
        cause.errno(),
        status,
        syndrome,
        new RefusedCommand(in, cause));
  }

  private static String statusName(int status) {
    return switch (status) {
      case 1 -> "internal error";
      case 2 -> "bad opcode";
      case 3 -> "bad parameter";
      case 4 -> "bad system state";
      case 5 -> "bad resource";
      case 6 -> "resource busy";
      case LIMIT_EXCEEDED -> "limit exceeded";
      case 9 -> "bad resource state";
      case 0xa -> "bad index";
      case NO_RESOURCES -> "no resources";
      case 0x50 -> "bad input length";
      case 0x51 -> "bad output length";
      default -> "unknown";
    };
  }
}
