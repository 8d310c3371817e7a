package io.mkey4j.verbs.internal.qp;

import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.internal.ibv.Ibv;
import io.mkey4j.verbs.internal.ibv.VerbsPd;
import io.mkey4j.verbs.internal.seam.PathOptions;
import io.mkey4j.verbs.internal.util.SystemFiles;
import io.mkey4j.verbs.internal.util.Text;
import java.net.Inet4Address;
import java.net.InetAddress;
import java.net.NetworkInterface;
import java.net.SocketException;
import java.net.UnknownHostException;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.HexFormat;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * A port with one of its GIDs: where a queue pair lives.
 *
 * @param mtu an {@code enum ibv_mtu}
 * @param maxMessage 0 if the driver does not say
 */
public record Port(
    int number,
    int lid,
    int mtu,
    long maxMessage,
    Link link,
    int gidIndex,
    long gidHigh,
    long gidLow) {
  /** What a GID's packets are. */
  public enum Link {
    INFINIBAND("InfiniBand"),
    ROCE_V1("RoCE v1"),
    ROCE_V2("RoCE v2");

    private final String label;

    Link(String label) {
      this.label = label;
    }

    @Override
    public String toString() {
      return label;
    }
  }

  private static final String IPOIB_TYPE = "32";
  private static final long LINK_LOCAL_PREFIX = 0xfe80L << 48;

  /** Every GID of every active port that the options allow, the likeliest to reach a peer first. */
  public static List<Port> usable(VerbsPd pd, PathOptions options) {
    List<Port> allowed =
        pd.activePorts().stream()
            .filter(number -> PathOptions.or(options.port(), number) == number)
            .flatMap(number -> gidsOf(pd, number).stream())
            .filter(port -> PathOptions.or(options.gidIndex(), port.gidIndex) == port.gidIndex)
            .toList();
    return ranked(allowed, options.localAddress());
  }

  /** The likeliest of those, or {@code UNAVAILABLE}. */
  public static Port best(VerbsPd pd, PathOptions options) {
    return usable(pd, options).stream()
        .findFirst()
        .orElseThrow(
            () ->
                new RdmaException(
                    RdmaException.Reason.UNAVAILABLE,
                    "%s has no active port%s with a GID%s: see ibv_devinfo -v, and for RoCE give its interface an IP address"
                        .formatted(
                            pd.deviceName(),
                            options.port() == PathOptions.AUTO ? "" : " " + options.port(),
                            options.gidIndex() == PathOptions.AUTO
                                ? ""
                                : " at index " + options.gidIndex())));
  }

  /**
   * Where a queue pair that talks only to this card may live: the default GID of the best port, and
   * then the best GID, if that is another.
   *
   * <p>A queue pair holds its GID's entry, so an address that is removed and added again meanwhile
   * gets another index (Linux, core/cache.c, del_gid). The default GID belongs to no address, and
   * with RoCE v1 it needs no neighbour either (core/verbs.c, ib_resolve_unicast_gid_dmac).
   */
  public static List<Port> forLoopback(VerbsPd pd) {
    Port best = best(pd, pd.path());
    return gidsOf(pd, best.number).stream()
        .filter(port -> port.gidHigh == LINK_LOCAL_PREFIX)
        .findFirst()
        .filter(first -> !first.equals(best))
        .map(first -> List.of(first, best))
        .orElse(List.of(best));
  }

  /** The GIDs of one port, whatever its state. */
  static List<Port> gidsOf(VerbsPd pd, int number) {
    List<Port> ports = new ArrayList<>();
    ByteBuffer attr = pd.queryPort(number);
    for (int index = 0; index < attr.getInt(QueueAbi.PORT_GID_TBL_LEN); index++) {
      byte[] raw = new byte[QueueAbi.GID_SIZE];
      ByteBuffer gid = ByteBuffer.wrap(raw);
      if (Ibv.ibv_query_gid(pd.ibvContext(), (byte) number, index, raw) == 0
          && gid.getLong(Long.BYTES) != 0) {
        Link link = Link.INFINIBAND;
        if (attr.get(QueueAbi.PORT_LINK_LAYER) == QueueAbi.LINK_LAYER_ETHERNET) {
          String type = SystemFiles.line(pd.sysfs("ports/" + number + "/gid_attrs/types/" + index));
          link = type.equals("RoCE v2") ? Link.ROCE_V2 : Link.ROCE_V1;
        }
        ports.add(
            new Port(
                number,
                Short.toUnsignedInt(attr.getShort(QueueAbi.PORT_LID)),
                attr.getInt(QueueAbi.PORT_ACTIVE_MTU),
                Integer.toUnsignedLong(attr.getInt(QueueAbi.PORT_MAX_MESSAGE)),
                link,
                index,
                gid.getLong(0),
                gid.getLong(Long.BYTES)));
      }
    }
    return ports;
  }

  // An address that was added later, for a VLAN or a container, has a higher index.
  static List<Port> ranked(List<Port> ports, @Nullable InetAddress local) {
    List<Port> reaching =
        ports.stream().filter(port -> local != null && port.addresses().contains(local)).toList();
    return ports.stream()
        .sorted(
            Comparator.comparing((Port port) -> !reaching.contains(port))
                .thenComparing(port -> port.link != Link.INFINIBAND)
                .thenComparing(port -> port.gidAsAddress().isLinkLocalAddress())
                .thenComparing(port -> port.link != Link.ROCE_V2)
                .thenComparing(port -> !(port.gidAsAddress() instanceof Inet4Address))
                .thenComparingInt(Port::number)
                .thenComparingInt(Port::gidIndex))
        .toList();
  }

  /** The GID as {@code ibv_devinfo -v} shows it. */
  public String gid() {
    return Text.gid(gidHigh, gidLow);
  }

  /** With RoCE the GID itself, and with InfiniBand those of its IPoIB interfaces. */
  List<InetAddress> addresses() {
    if (link != Link.INFINIBAND) {
      return List.of(gidAsAddress());
    }
    // Such an interface's hardware address ends in the port's GID (RFC 4391, 9.1.1).
    String guid = HexFormat.of().toHexDigits(gidLow);
    try {
      return NetworkInterface.networkInterfaces()
          .filter(
              each ->
                  attribute(each, "type").equals(IPOIB_TYPE)
                      && attribute(each, "address").replace(":", "").endsWith(guid))
          .flatMap(NetworkInterface::inetAddresses)
          .toList();
    } catch (SocketException noInterface) {
      return List.of();
    }
  }

  private static String attribute(NetworkInterface network, String name) {
    return SystemFiles.line(SystemFiles.sysfs("class/net", network.getName(), name));
  }

  private InetAddress gidAsAddress() {
    byte[] bytes = new byte[QueueAbi.GID_SIZE];
    ByteBuffer.wrap(bytes).putLong(gidHigh).putLong(gidLow);
    try {
      return InetAddress.getByAddress(bytes);
    } catch (UnknownHostException wrongLength) {
      throw new AssertionError(wrongLength);
    }
  }
}
