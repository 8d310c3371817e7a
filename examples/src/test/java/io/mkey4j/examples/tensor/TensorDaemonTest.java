package io.mkey4j.examples.tensor;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.mkey4j.ksm.DescriptorServer;
import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.ksm.Settings;
import io.mkey4j.testkit.Rig;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.RemoteKey;
import java.nio.charset.StandardCharsets;
import java.nio.file.Path;
import java.util.HexFormat;
import java.util.concurrent.CompletableFuture;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

@Tag("gpu")
class TensorDaemonTest {
  @Test
  void aPeerReadsAPythonProcesssGpuMemoryUntilThatEnds(@TempDir Path folder) throws Exception {
    Path socket = folder.resolve("daemon");
    String script = "examples/src/main/python/share_tensor.py";
    try (Rig rig = Rig.open();
        KeyDomain domain = KeyDomain.on(rig.pd(), Settings.defaults());
        DescriptorServer server = DescriptorServer.listen(socket)) {
      CompletableFuture<Void> daemon =
          CompletableFuture.runAsync(() -> TensorDaemon.serve(domain, server.accept()));
      // Without site packages, there is no PyTorch.
      Process python =
          new ProcessBuilder("python3", "-I", "-S", script, socket.toString())
              .redirectErrorStream(true)
              .start();
      try {
        String line = python.inputReader(StandardCharsets.UTF_8).readLine();
        assertThat(line).matches("\\p{XDigit}+");
        RemoteKey key = RemoteKey.decode(HexFormat.of().parseHex(line));
        byte[] expected = new byte[15_000];
        for (int i = 0; i < expected.length; i++) {
          expected[i] = (byte) ((5000 + i) % 251);
        }
        assertThat(rig.peer().read(key.rkey(), key.iova(), expected.length)).isEqualTo(expected);
        assertThatThrownBy(() -> rig.peer().read(key.rkey(), key.iova() - 1, 1))
            .isInstanceOf(RdmaException.class);

        python.getOutputStream().close();
        assertThat(python.waitFor()).isZero();
        daemon.get();
        assertThat(rig.liveRegions()).isZero();
      } finally {
        python.destroyForcibly();
      }
    }
  }
}
