package io.mkey4j.verbs.internal.qp;

import static org.assertj.core.api.Assertions.assertThat;

import java.net.InetAddress;
import java.net.UnknownHostException;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class PortTest {
  // Index 0 is of version 2 and index 1 of version 1, against the usual order.
  private final List<Port> ports =
      List.of(
          roce(0, true, 0, 0xffff_0a00_0001L),
          roce(1, false, 0, 0xffff_0a00_0001L),
          roce(2, true, 0, 0xffff_c000_0201L),
          roce(3, true, 0x2001_0db8_0000_0000L, 5));

  @Test
  void aLinkLocalAddressComesLastWhateverItsIndex() {
    List<Port> all =
        List.of(
            roce(0, true, 0, 0xffff_a9fe_0707L),
            roce(1, true, 0xfe80L << 48, 5),
            roce(2, true, 0xfd00L << 48, 1));
    assertThat(Port.ranked(all, null)).extracting(Port::gidIndex).containsExactly(2, 0, 1);
  }

  @ParameterizedTest
  @CsvSource({"10.0.0.1, 0", "192.0.2.1, 2", "2001:db8::5, 3", "198.51.100.1, 0"})
  void theRoutingGidOfTheLocalAddressComesFirst(String local, int index)
      throws UnknownHostException {
    assertThat(Port.ranked(ports, InetAddress.getByName(local)).get(0).gidIndex()).isEqualTo(index);
  }

  @Test
  void aGidReadsAsInIbvDevinfo() {
    assertThat(ports.get(0).gid()).isEqualTo("0000:0000:0000:0000:0000:ffff:0a00:0001");
  }

  private static Port roce(int index, boolean version2, long high, long low) {
    return new Port(
        1, 0, 3, 1 << 30, version2 ? Port.Link.ROCE_V2 : Port.Link.ROCE_V1, index, high, low);
  }
}
