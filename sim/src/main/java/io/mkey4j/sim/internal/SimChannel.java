package io.mkey4j.sim.internal;

import static io.mkey4j.verbs.internal.os.LibcAbi.*;

import io.mkey4j.mlx5.internal.command.DevxChannel;
import io.mkey4j.sim.internal.command.CapabilityPages;
import io.mkey4j.sim.internal.command.Refusal;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.internal.os.Errno;
import java.nio.ByteBuffer;
import java.util.Arrays;

/** The way to firmware, with the checks that rdma-core and the kernel make first. */
final class SimChannel implements DevxChannel {
  private static final String GENERAL = "mlx5dv_devx_general_cmd";
  private static final String CREATE = "mlx5dv_devx_obj_create";
  private static final String QUERY = "mlx5dv_devx_obj_query";
  private static final int QUERY_HCA_CAP = 0x100;
  private static final int CREATE_MKEY = 0x200;
  private static final int QUERY_MKEY = 0x201;
  private static final int CREATE_GENERAL_OBJECT = 0xa00;
  private static final int ALLOW_OTHER_VHCA_ACCESS = 0xb16;
  // An ioctl attribute's length has 16 bits.
  private static final int MAX_SIZE = 0xffff;

  private final SimPd pd;
  private final SimHca hca;

  SimChannel(SimPd pd) {
    this.pd = pd;
    this.hca = pd.hca;
  }

  @Override
  public int pdn() {
    pd.checkOpen();
    return pd.pdn;
  }

  @Override
  public void general(byte[] in, byte[] out) {
    int opcode = opcode(GENERAL, in, out);
    if (opcode != QUERY_HCA_CAP
        && !(opcode == ALLOW_OTHER_VHCA_ACCESS && hca.specification().devx())) {
      throw Errno.failure(GENERAL, EINVAL);
    }
    Arrays.fill(out, (byte) 0);
    synchronized (hca.keys()) {
      try {
        if (opcode == QUERY_HCA_CAP) {
          CapabilityPages.query(hca.specification(), ByteBuffer.wrap(in), ByteBuffer.wrap(out));
        } else {
          hca.firmware().exportKey(pd, ByteBuffer.wrap(in));
        }
      } catch (Refusal refusal) {
        throw refused(GENERAL, refusal, out);
      }
    }
  }

  @Override
  public Handle create(byte[] in, byte[] out) {
    int opcode = opcode(CREATE, in, out);
    if (!hca.specification().devx()
        || !(opcode == CREATE_GENERAL_OBJECT || (opcode == CREATE_MKEY && in.length >= 80))) {
      throw Errno.failure(CREATE, EINVAL);
    }
    Arrays.fill(out, (byte) 0);
    synchronized (hca.keys()) {
      // A loss since the last check has freed the keys that the command names.
      pd.checkOpen();
      try {
        Key key =
            opcode == CREATE_MKEY
                ? hca.firmware().createKey(pd, ByteBuffer.wrap(in), ByteBuffer.wrap(out))
                : hca.firmware().importKey(pd, ByteBuffer.wrap(in), ByteBuffer.wrap(out));
        return new Made(hca, key);
      } catch (Refusal refusal) {
        throw refused(CREATE, refusal, out);
      }
    }
  }

  // The command must name the object itself (Linux, hw/mlx5/devx.c, devx_is_valid_obj_id).
  @Override
  public void query(Handle object, byte[] in, byte[] out) {
    Key key = ((Made) object).key();
    synchronized (hca.keys()) {
      if (opcode(QUERY, in, out) != QUERY_MKEY
          || key instanceof Alias
          || !hca.keys().isLive(key)
          || (ByteBuffer.wrap(in).getInt(8) & 0xffffff) != key.index()) {
        throw Errno.failure(QUERY, EINVAL);
      }
      Arrays.fill(out, (byte) 0);
      try {
        SimFirmware.queryKey(key, ByteBuffer.wrap(out));
      } catch (Refusal refusal) {
        throw refused(QUERY, refusal, out);
      }
    }
  }

  private record Made(SimHca hca, Key key) implements Handle {
    @Override
    public void destroy() {
      hca.kernel().remove(key);
    }
  }

  private int opcode(String call, byte[] in, byte[] out) {
    pd.checkOpen();
    if (Math.min(in.length, out.length) < 16
        || Math.max(in.length, out.length) > MAX_SIZE
        || ByteBuffer.wrap(in).getShort(4) != 0) {
      throw Errno.failure(call, EINVAL);
    }
    return ByteBuffer.wrap(in).getChar(0);
  }

  private static RdmaException refused(String call, Refusal refusal, byte[] out) {
    ByteBuffer.wrap(out).put(0, (byte) refusal.status).putInt(4, refusal.syndrome);
    return Errno.failure(call + " (simulator: " + refusal.getMessage() + ")", EREMOTEIO);
  }
}
