package io.mkey4j.sim;

import static org.assertj.core.api.Assertions.assertThat;

import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import com.google.gson.JsonParser;
import io.mkey4j.verbs.internal.os.Libc;
import io.mkey4j.verbs.internal.seam.Mr;
import io.mkey4j.verbs.internal.util.Ranges;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.HexFormat;
import java.util.Map;
import java.util.stream.Stream;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;

/** Commands that UCX 1.22 sent, with our keys and our memory under their addresses. */
class UcxCommandsTest extends Fixture {
  static Stream<JsonObject> commands() throws IOException {
    return Files.readAllLines(Path.of("../testbed/data/ucx-create-mkey.jsonl")).stream()
        .map(line -> JsonParser.parseString(line).getAsJsonObject());
  }

  @ParameterizedTest(name = "{index}")
  @MethodSource("commands")
  void theKeyIsAcceptedAndReachesBothEnds(JsonObject recorded) {
    use(SimulatedDevice.builder().faultPages(false));
    long address = recorded.get("address").getAsLong();
    long shift = base + MIB - Ranges.roundDown(address, PAGE);
    Map<Long, Integer> lkeys = new HashMap<>();
    for (JsonElement element : recorded.getAsJsonArray("children")) {
      JsonObject child = element.getAsJsonObject();
      long iova = child.get("address").getAsLong();
      Mr mr =
          pd.register(
              iova + shift, child.get("length").getAsLong(), iova, child.get("access").getAsInt());
      lkeys.put(child.get("lkey").getAsLong(), mr.lkey());
    }
    byte[] in = HexFormat.of().parseHex(recorded.get("command_hex").getAsString());
    for (int bit = 276 * 8; bit < in.length * 8; bit += 128) {
      set(in, bit, 32, lkeys.get(get(in, bit, 32)));
    }

    int key = create(in).key();

    for (long offset : new long[] {0, recorded.get("length").getAsLong() - 1}) {
      device.write(key, recorded.get("iova").getAsLong() + offset, new byte[] {9});
      assertThat(Libc.view(address + shift + offset, 1).get())
          .as("%s", recorded.get("case"))
          .isEqualTo((byte) 9);
    }
  }
}
