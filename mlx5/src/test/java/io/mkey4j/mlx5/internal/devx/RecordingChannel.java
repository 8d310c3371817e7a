package io.mkey4j.mlx5.internal.devx;

import io.mkey4j.mlx5.internal.command.DevxChannel;
import io.mkey4j.verbs.internal.os.Errno;
import io.mkey4j.verbs.internal.os.LibcAbi;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** Records commands, and answers with the words that a test has laid out. It knows no field. */
final class RecordingChannel implements DevxChannel {
  static final int PDN = 0x123456;

  final List<ByteBuffer> commands = new ArrayList<>();
  final ByteBuffer reply = ByteBuffer.allocate(80);
  int errno;
  int liveObjects;
  private final Map<Integer, ByteBuffer> pages = new HashMap<>();

  /** A capability page. Firmware refuses a query of one that was never asked for here. */
  ByteBuffer page(int number) {
    return pages.computeIfAbsent(number, unused -> ByteBuffer.allocate(4096));
  }

  ByteBuffer last() {
    return commands.get(commands.size() - 1);
  }

  @Override
  public int pdn() {
    return PDN;
  }

  @Override
  public void general(byte[] in, byte[] out) {
    commands.add(ByteBuffer.wrap(in));
    if (last().getShort(0) == 0x100) {
      ByteBuffer page = pages.get(last().getShort(6) >> 1);
      if (page == null) {
        throw Errno.failure("general", LibcAbi.EREMOTEIO);
      }
      page.get(0, out, 16, 4096);
    }
  }

  @Override
  public Handle create(byte[] in, byte[] out) {
    commands.add(ByteBuffer.wrap(in));
    reply.get(0, out);
    if (errno != 0) {
      throw Errno.failure("create", errno);
    }
    liveObjects++;
    return () -> liveObjects--;
  }

  @Override
  public void query(Handle object, byte[] in, byte[] out) {
    throw Errno.failure("query", LibcAbi.EOPNOTSUPP);
  }
}
