package io.mkey4j.ksm;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.mkey4j.testkit.Mapping;
import io.mkey4j.verbs.internal.os.Libc;
import io.mkey4j.verbs.internal.os.UnixSocket;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class DescriptorServerTest {
  @TempDir Path folder;

  @Test
  void descriptorsArriveBadMessagesAreNamedAndNothingIsLeft() {
    int sent = Mapping.libc("memfd_create", "dmabuf-test", 0);
    try (DescriptorServer server = DescriptorServer.listen(folder.resolve("s"))) {
      UnixSocket process = connect();
      DescriptorServer.Client client = server.accept();
      process.send(new byte[1], UnixSocket.NO_DESCRIPTOR);
      process.send(new byte[DescriptorServer.MAX_BYTES + 1], sent);
      process.send(new byte[] {7}, sent);
      assertThatIllegalArgumentException()
          .isThrownBy(client::receive)
          .withMessageContaining("no descriptor");
      assertThatIllegalArgumentException()
          .isThrownBy(client::receive)
          .withMessageContaining("more than 4096");
      DescriptorServer.Message message = client.receive().orElseThrow();
      assertThat(message.bytes().get()).isEqualTo((byte) 7);
      assertThat(Libc.isSameFile(message.descriptor(), sent)).isTrue();
      message.close();
      message.close();
      assertThatIllegalStateException().isThrownBy(message::descriptor);

      client.send(new byte[] {8});
      assertThat(process.receive(1, false).bytes().get()).isEqualTo((byte) 8);
      client.send(new byte[] {9});
      process.close();
      assertThat(client.receive()).isEmpty();
    } finally {
      Libc.close(sent);
    }
    assertThat(DmabufContract.descriptors()).isZero();
    assertThat(folder).isEmptyDirectory();
  }

  @Test
  void aCloseOrAnInterruptEndsAWait() {
    DescriptorServer server = DescriptorServer.listen(folder.resolve("s"));
    try (UnixSocket process = connect()) {
      DescriptorServer.Client client = server.accept();
      Thread.currentThread().interrupt();
      assertThatThrownBy(server::accept).hasMessageContaining("interrupted");
      assertThat(Thread.interrupted()).isTrue();
      List<CompletableFuture<?>> waits =
          List.of(
              CompletableFuture.runAsync(server::accept),
              CompletableFuture.runAsync(client::receive));
      server.close();
      waits.forEach(
          wait -> assertThatThrownBy(wait::join).hasCauseInstanceOf(IllegalStateException.class));
      assertThat(process.receive(1, false).bytes().remaining()).isZero();
    }
  }

  @Test
  void aPathThatCannotBeUsedIsNamedAndLeftAlone() throws IOException {
    Path taken = Files.createFile(folder.resolve("taken"));
    assertThatThrownBy(() -> DescriptorServer.listen(taken))
        .hasMessageContaining("taken: it exists");
    assertThat(taken).exists();
    assertThatThrownBy(() -> DescriptorServer.listen(folder.resolve("none/s")))
        .hasMessageContainingAll("none", "ENOENT");
    assertThatIllegalArgumentException()
        .isThrownBy(() -> DescriptorServer.listen(folder.resolve("s".repeat(81))));
  }

  private UnixSocket connect() {
    return UnixSocket.connect("s", folder, Duration.ofSeconds(30));
  }
}
