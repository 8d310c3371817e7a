package io.mkey4j.verbs.internal.qp;

import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.internal.ffi.Structs;
import io.mkey4j.verbs.internal.ibv.Ibv;
import io.mkey4j.verbs.internal.ibv.VerbsAbi;
import io.mkey4j.verbs.internal.ibv.VerbsPd;
import io.mkey4j.verbs.internal.os.Errno;
import io.mkey4j.verbs.internal.os.LibcAbi;
import io.mkey4j.verbs.internal.seam.DeviceKind;
import io.mkey4j.verbs.internal.seam.PathOptions;
import io.mkey4j.verbs.internal.util.SystemFiles;
import java.nio.ByteBuffer;
import java.util.concurrent.TimeUnit;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/**
 * What a queue pair is given, once nothing is left open.
 *
 * @param ackTimeout each try waits 4.096 µs times 2 to the power of this
 */
public record QueuePath(
    Port port, int pkeyIndex, int serviceLevel, int trafficClass, int ackTimeout, int retries) {
  // These three are UCX's defaults. 106 is DSCP 26 with ECN, which RoCE fabrics usually make
  // lossless.
  private static final int ACK_MILLIS = 1000;
  private static final int RETRIES = 7;
  private static final int ROCE_V2_CLASS = 106;

  private static final long ACK_UNIT_NANOS = 4096;
  private static final int FULL_MEMBER = 0x8000;
  private static final Pattern GLOBAL_CLASS = Pattern.compile("Global tclass=([0-9]{1,3})");

  /** On the likeliest port that {@code chosen}, or else the PD's own options, allow. */
  public static QueuePath of(VerbsPd pd, PathOptions chosen) {
    return on(pd, Port.best(pd, chosen.or(pd.path())), chosen);
  }

  public static QueuePath on(VerbsPd pd, Port port, PathOptions chosen) {
    if (Structs.intAt(pd.device() + VerbsAbi.DEVICE_TRANSPORT) != VerbsAbi.TRANSPORT_IB) {
      throw Errno.failure(
          "connecting on " + pd.deviceName() + ", which is neither InfiniBand nor RoCE,",
          LibcAbi.EOPNOTSUPP);
    }
    PathOptions options = chosen.or(pd.path());
    long ackUnits =
        TimeUnit.MILLISECONDS.toNanos(PathOptions.or(options.ackMillis(), ACK_MILLIS))
            / ACK_UNIT_NANOS;
    int retries = PathOptions.or(options.retries(), RETRIES);
    return new QueuePath(
        port,
        port.link() == Port.Link.INFINIBAND ? pkeyIndex(pd, port.number(), options.pkey()) : 0,
        PathOptions.or(options.serviceLevel(), 0),
        PathOptions.or(options.trafficClass(), usualClass(pd, port)),
        Long.SIZE - Long.numberOfLeadingZeros(ackUnits),
        // Soft-RoCE never counts 7 down (Linux, rxe_comp.c, COMPST_ERROR_RETRY).
        DeviceKind.of(pd) == DeviceKind.SOFT_ROCE ? Math.min(retries, RETRIES - 1) : retries);
  }

  // NVIDIA's own driver shows the class that an administrator has set for the port.
  private static int usualClass(VerbsPd pd, Port port) {
    if (port.link() != Port.Link.ROCE_V2) {
      return 0;
    }
    Matcher global =
        GLOBAL_CLASS.matcher(SystemFiles.line(pd.sysfs("tc/" + port.number() + "/traffic_class")));
    return global.matches() ? Integer.parseInt(global.group(1)) : ROCE_V2_CLASS;
  }

  // Two limited members cannot talk to each other, so a full one comes first.
  private static int pkeyIndex(VerbsPd pd, int port, int wanted) {
    int limited = -1;
    int count = pd.queryPort(port).getChar(QueueAbi.PORT_PKEY_TBL_LEN);
    for (int index = 0; index < count; index++) {
      byte[] raw = new byte[Character.BYTES];
      int pkey =
          Ibv.ibv_query_pkey(pd.ibvContext(), (byte) port, index, raw) == 0
              ? ByteBuffer.wrap(raw).getChar()
              : 0;
      int partition = pkey & ~FULL_MEMBER;
      if (partition != 0 && partition == (PathOptions.or(wanted, pkey) & ~FULL_MEMBER)) {
        if (pkey != partition) {
          return index;
        }
        limited = limited < 0 ? index : limited;
      }
    }
    if (limited < 0) {
      throw new RdmaException(
          RdmaException.Reason.UNAVAILABLE,
          "port %s of %s is in no partition%s: see %s, and the subnet manager's configuration"
              .formatted(
                  port,
                  pd.deviceName(),
                  wanted == PathOptions.AUTO ? "" : " 0x" + Integer.toHexString(wanted),
                  pd.sysfs("ports/" + port + "/pkeys")));
    }
    return limited;
  }
}
