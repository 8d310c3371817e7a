package io.mkey4j.verbs.internal.seam;

import java.net.InetAddress;
import org.jspecify.annotations.Nullable;

/**
 * Where a queue pair lives, and how its packets travel. A number that is left open is {@link
 * #AUTO}.
 *
 * @param localAddress an address of this host from which the peer is reached
 * @param pkey a partition, with or without its membership bit
 * @param ackMillis the least time that each try waits for an answer
 */
public record PathOptions(
    int port,
    int gidIndex,
    @Nullable InetAddress localAddress,
    int pkey,
    int serviceLevel,
    int trafficClass,
    int ackMillis,
    int retries) {
  public static final int AUTO = -1;
  public static final PathOptions ANY = at(AUTO, null);

  public static final int MAX_BYTE = 255;
  public static final int MAX_PKEY = 0xffff;
  public static final int MAX_SERVICE_LEVEL = 15;
  public static final int MAX_ACK_MILLIS = 3_600_000;
  public static final int MAX_RETRIES = 7;

  /** On one port, which may be {@link #AUTO}, and nothing else chosen. */
  public static PathOptions at(int port, @Nullable InetAddress localAddress) {
    return new PathOptions(port, AUTO, localAddress, AUTO, AUTO, AUTO, AUTO, AUTO);
  }

  /** These options, with {@code defaults} for those that are left open. */
  public PathOptions or(PathOptions defaults) {

    return new PathOptions(
        or(port, defaults.port),
        or(gidIndex, defaults.gidIndex),
        localAddress != null ? localAddress : defaults.localAddress,
        or(pkey, defaults.pkey),
        or(serviceLevel, defaults.serviceLevel),
        or(trafficClass, defaults.trafficClass),
        or(ackMillis, defaults.ackMillis),
        or(retries, defaults.retries));
  }

  public static int or(int chosen, int otherwise) {
    return chosen != AUTO ? chosen : otherwise;
  }
}
