package io.mkey4j.verbs.internal.qp;

import static io.mkey4j.verbs.internal.qp.QueueAbi.GID_ENTRY_SIZE;
import static io.mkey4j.verbs.internal.qp.QueueAbi.GID_ENTRY_TYPE;
import static io.mkey4j.verbs.internal.qp.QueueAbi.GID_SIZE;
import static io.mkey4j.verbs.internal.qp.QueueAbi.GID_TYPE_ROCE_V2;
import static io.mkey4j.verbs.internal.qp.QueueAbi.LINK_LAYER_ETHERNET;
import static io.mkey4j.verbs.internal.qp.QueueAbi.PORT_ACTIVE_MTU;
import static io.mkey4j.verbs.internal.qp.QueueAbi.PORT_GID_TBL_LEN;
import static io.mkey4j.verbs.internal.qp.QueueAbi.PORT_LID;
import static io.mkey4j.verbs.internal.qp.QueueAbi.PORT_LINK_LAYER;

import io.mkey4j.verbs.internal.ffi.Structs;
import io.mkey4j.verbs.internal.ibv.Ibv;
import io.mkey4j.verbs.internal.ibv.VerbsPd;
import io.mkey4j.verbs.internal.seam.Pd;
import io.mkey4j.verbs.internal.util.Text;
import java.net.Inet4Address;
import java.net.InetAddress;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * An active port with one of its GIDs: where a queue pair lives.
 *
 * @param mtu an {@code enum ibv_mtu}
 * @param roceV2 whether the GID is known to be of the RoCE version that routes
 */
public record Port(
    int number,
    int lid,
    int mtu,
    long maxMessage,
    boolean ethernet,
    boolean roceV2,
    int gidIndex,
    long gidHigh,
    long gidLow) {
  private static final long IPV4_PREFIX = 0xffff;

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
          boolean ethernet = attr.get(PORT_LINK_LAYER) == LINK_LAYER_ETHERNET;
          ports.add(
              new Port(
                  number,
                  Short.toUnsignedInt(attr.getShort(PORT_LID)),
                  attr.getInt(PORT_ACTIVE_MTU),
                  Integer.toUnsignedLong(attr.getInt(QueueAbi.PORT_MAX_MESSAGE)),
                  ethernet,
                  ethernet && isRoceV2(pd, number, index),
                  index,
                  gid.getLong(0),
                  gid.getLong(Long.BYTES)));
        }
      }
    }
    return ranked(ports, null);
  }

  /**
   * The likeliest to reach a peer first.
   *
   * @param local an address of this host from which the peer is known to be reached
   */
  public static List<Port> ranked(List<Port> ports, @Nullable InetAddress local) {
    // Where types cannot be read, version 2 of an address usually follows version 1.
    return ports.stream()
        .sorted(
            Comparator.comparing((Port port) -> local == null || !port.has(local))
                .thenComparing(port -> !port.roceV2)
                .thenComparing(port -> !port.isIpv4())
                .thenComparingInt(port -> port.ethernet ? -port.gidIndex : port.gidIndex))
        .toList();
  }

  /** The GID as {@code ibv_devinfo -v} shows it. */
  public String gid() {
    return Text.gid(gidHigh, gidLow);
  }

  private boolean has(InetAddress address) {
    ByteBuffer bytes = ByteBuffer.wrap(address.getAddress());
    return address instanceof Inet4Address
        ? isIpv4() && (int) gidLow == bytes.getInt()
        : gidHigh == bytes.getLong() && gidLow == bytes.getLong();
  }

  private boolean isIpv4() {
    return gidHigh == 0 && gidLow >>> Integer.SIZE == IPV4_PREFIX;
  }

  // The call came with rdma-core 32.
  private static boolean isRoceV2(Pd pd, int port, int index) {
    long query = Ibv.LIBRARY.optionalSymbol("_ibv_query_gid_ex");
    ByteBuffer entry = Structs.of(GID_ENTRY_SIZE);
    return query != 0
        && Structs.function(query)
                .invokeInt(
                    new Object[] {
                      pd.ibvContext(), port, index, Structs.bytes(entry), 0, (long) GID_ENTRY_SIZE
                    })
            == 0
        && entry.getInt(GID_ENTRY_TYPE) == GID_TYPE_ROCE_V2;
  }
}
