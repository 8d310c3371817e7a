package io.mkey4j.verbs.internal.qp;

import static io.mkey4j.verbs.internal.qp.QueueAbi.*;

import io.mkey4j.verbs.internal.ibv.Ibv;
import io.mkey4j.verbs.internal.ibv.VerbsPd;
import io.mkey4j.verbs.internal.seam.Pd;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;

/**
 * An active port with one of its GIDs: where a queue pair lives.
 *
 * @param mtu an {@code enum ibv_mtu}
 */
public record Port(
    int number, int lid, int mtu, boolean ethernet, int gidIndex, long gidHigh, long gidLow) {
  /** Every GID of every active port, the likeliest to work first. */
  public static List<Port> active(Pd pd) {
    List<Port> ports = new ArrayList<>();
    for (int number : pd.activePorts()) {
      ByteBuffer attr = VerbsPd.queryPort(pd, number);
      for (int index = 0; index < attr.getInt(PORT_GID_TBL_LEN); index++) {
        byte[] raw = new byte[GID_SIZE];
        ByteBuffer gid = ByteBuffer.wrap(raw);
        if (Ibv.ibv_query_gid(pd.ibvContext(), (byte) number, index, raw) == 0
            && gid.getLong(Long.BYTES) != 0) {
          ports.add(
              new Port(
                  number,
                  Short.toUnsignedInt(attr.getShort(PORT_LID)),
                  attr.getInt(PORT_ACTIVE_MTU),
                  attr.get(PORT_LINK_LAYER) == LINK_LAYER_ETHERNET,
                  index,
                  gid.getLong(0),
                  gid.getLong(Long.BYTES)));
        }
      }
    }
    // RoCE lists each address as version 1 and then as version 2, which is the one that routes.
    ports.sort(
        Comparator.comparing((Port port) -> !port.isIpv4())
            .thenComparingInt(port -> port.ethernet ? -port.gidIndex : port.gidIndex));
    return ports;
  }

  private boolean isIpv4() {
    return gidHigh == 0 && gidLow >>> 32 == 0xffff;
  }
}
