package io.mkey4j.verbs.internal.seam;

import static org.assertj.core.api.Assertions.assertThat;

import java.util.HexFormat;
import org.junit.jupiter.api.Test;

class EndpointTest {
  @Test
  void theEncodingIsFixed() {
    byte[] version1 =
        HexFormat.of()
            .parseHex(
                "4d4b4301"
                    + "00000123"
                    + "00abcdef"
                    + "c001"
                    + "05"
                    + "10"
                    + "fe80000000000000"
                    + "0000000000000007");
    Endpoint endpoint = new Endpoint(0x123, 0xabcdef, 0xc001, 5, 16, 0xfe80L << 48, 7);

    assertThat(Endpoint.decode(version1)).isEqualTo(endpoint);
    assertThat(endpoint.encode()).isEqualTo(version1);
  }
}
