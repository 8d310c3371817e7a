package io.mkey4j.ksm;

import static org.assertj.core.api.Assertions.assertThat;

import com.sun.jna.NativeLibrary;
import io.mkey4j.testkit.ChildJvm;
import io.mkey4j.testkit.LogCapture;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.Connection;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.RdmaException.Reason;
import io.mkey4j.verbs.RemoteKey;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.HexFormat;
import java.util.Optional;
import java.util.Random;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.slf4j.event.Level;

/** {@code verbs.device=sim}, with the memory's owner in another process. */
class NamedSimulatorTest extends OnRig {
  private static final Settings SIM = Settings.defaults().withStrict("verbs.device", "sim");
  private static final Access ALL = Access.REMOTE_READ_WRITE.plus(Access.REMOTE_ATOMIC);
  private static final int LENGTH = 300_001;

  private Process owner;
  private BufferedReader answers;
  private Connection connection;
  private OwnedMemory local;
  private RemoteKey key;

  @Test
  void itIsThereOnlyWhenNamedAndSaysThatItIsSimulated() {
    assertThat(KeyDomain.probe().devices()).noneMatch(device -> device.name().equals("sim"));
    Probe named = Features.probe(SIM).rdma();
    assertThat(named.connects()).isTrue();
    assertThat(named.explain()).startsWith("sim (simulated) is usable");
    try (LogCapture log = LogCapture.of("io.mkey4j", Level.WARN)) {
      KeyDomain.open(SIM).close();
      assertThat(log.lines()).singleElement().asString().contains("simulated");
    }
  }

  @Test
  void readsWritesAndAtomicsCrossAndTheSocketGoesWithTheConnection() throws Exception {
    start();
    byte[] bytes = new byte[LENGTH];
    new Random(26).nextBytes(bytes);
    local.view().put(bytes);
    assertThat(outcome(connection.write(0, local, 0, key))).isEmpty();
    assertThat(ask("hash")).isEqualTo("" + ByteBuffer.wrap(bytes).hashCode());

    ByteBuffer expected = ByteBuffer.wrap(bytes).order(ByteOrder.nativeOrder());
    long first = expected.getLong(0);
    assertThat(outcome(connection.fetchAdd(0, key, 5, local, 8))).isEmpty();
    assertThat(outcome(connection.compareSwap(0, key, first + 5, 7, local, 16))).isEmpty();
    assertThat(local.view().order(ByteOrder.nativeOrder()).getLong(16)).isEqualTo(first + 5);
    local.view().put(new byte[LENGTH]);
    assertThat(outcome(connection.read(0, key, local, 0))).isEmpty();
    assertThat(local.view()).isEqualTo(expected.putLong(0, 7));

    String socket = "@mkey4j-" + HexFormat.of().formatHex(connection.address(), 16, 20);
    assertThat(Files.readString(Path.of("/proc/net/unix"))).contains(socket);
    connection.close();
    assertThat(Files.readString(Path.of("/proc/net/unix"))).doesNotContain(socket);
  }

  @Test
  void theOwnerRefusesAKeyThatItHasRevoked() throws Exception {
    start();
    assertThat(outcome(connection.read(0, key, local, 0))).isEmpty();
    ask("revoke");
    assertThat(outcome(connection.read(0, key, local, 0))).contains(Reason.ACCESS_REFUSED);
    assertThat(ask("broken")).isEqualTo("true");
  }

  @Test
  void anOwnerThatDiesGivesNoAnswer() throws Exception {
    start();
    assertThat(outcome(connection.read(0, key, local, 0))).isEmpty();
    owner.destroyForcibly().waitFor();
    assertThat(outcome(connection.read(0, key, local, 0))).contains(Reason.TIMEOUT);
  }

  // In the guest, because only root can become another user.
  @Test
  @Tag("softroce")
  void anotherUsersProcessAnswersNothing() throws Exception {
    start();
    assertThat(ask("nobody")).isEqualTo("0");
    assertThat(outcome(connection.read(0, key, local, 0))).contains(Reason.TIMEOUT);
  }

  private void start() throws IOException {
    KeyDomain domain = closing(KeyDomain.open(SIM));
    local = closing(domain.allocate(LENGTH, Access.LOCAL_WRITE));
    connection = closing(Connection.open(domain.protectionDomain()));
    owner = ChildJvm.of(Owner.class, HexFormat.of().formatHex(connection.address())).start();
    closing(owner::destroyForcibly);
    answers = owner.inputReader();
    connection.connect(HexFormat.of().parseHex(answers.readLine()));
    key = RemoteKey.decode(HexFormat.of().parseHex(answers.readLine()));
  }

  private String ask(String question) throws IOException {
    owner.outputWriter().append(question).append('\n').flush();
    return answers.readLine();
  }

  private Optional<Reason> outcome(boolean posted) {
    assertThat(posted).isTrue();
    return connection.await(Duration.ofMinutes(1)).get(0).failure().map(RdmaException::reason);
  }

  static final class Owner {
    public static void main(String[] arguments) throws IOException {
      PrintStream out = System.out;
      System.setOut(System.err);
      try (KeyDomain domain = KeyDomain.open(SIM);
          OwnedMemory memory = domain.allocate(LENGTH, ALL);
          Grant grant = memory.grant(0, LENGTH, ALL);
          Connection connection = Connection.open(domain.protectionDomain())) {
        connection.connect(HexFormat.of().parseHex(arguments[0]));
        out.println(HexFormat.of().formatHex(connection.address()));
        out.println(HexFormat.of().formatHex(grant.remote().encode()));
        var in = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String question; (question = in.readLine()) != null; ) {
          switch (question) {
            case "hash" -> out.println(memory.view().hashCode());
            case "broken" -> out.println(connection.isBroken());
            case "nobody" ->
                out.println(
                    NativeLibrary.getInstance("c")
                        .getFunction("seteuid")
                        .invokeInt(new Object[] {65534}));
            default -> {
              grant.close();
              out.println();
            }
          }
        }
      }
    }
  }
}
