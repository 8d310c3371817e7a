package io.mkey4j.gpu.internal.ipc;

import static org.assertj.core.api.Assertions.assertThat;

import io.mkey4j.verbs.internal.os.UnixSocket;
import java.util.List;
import org.junit.jupiter.api.Test;

class ReplyTest {
  @Test
  void anEarlierReleasesExporterTellsOfNoFreeSoItsMemoryIsNotKeptIdle() {
    List<UnixSocket> pair = UnixSocket.pair();
    try (UnixSocket exporter = pair.get(0);
        UnixSocket importer = pair.get(1)) {
      exporter.send(new byte[12], UnixSocket.NO_DESCRIPTOR);
      assertThat(Reply.receive(importer))
          .isEqualTo(new Reply(Reply.VALID, null, Reply.Terms.UNWATCHED));
    }
  }
}
