package io.mkey4j.netty;

import java.util.Map;

/** What the channels of one {@link RdmaChannels} have done so far. Immutable. */
public interface ChannelStats {
  /** The figures of one way to the peers. The bytes are the application's. */
  interface Traffic {
    /** The channels that use it now. */
    long channels();

    /** Bytes whose writes have succeeded. */
    long bytesSent();

    /** Bytes that have arrived. */
    long bytesReceived();
  }

  /** By RDMA. */
  Traffic rdma();

  /** By TCP. */
  Traffic tcp();

  /** Of the bytes sent by RDMA, those that the peer read from the application's buffer or file. */
  long bytesSentWithoutCopy();

  /**
   * How many channels have gone on over TCP, for each of {@code no_card}, {@code no_path}, {@code
   * no_room}, {@code unknown_version} and {@code plain_peer}. The cause may lie at either end.
   */
  Map<String, Long> fallbacks();
}
