package io.mkey4j.ksm;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;
import static org.assertj.core.api.Assertions.tuple;

import io.mkey4j.testkit.Mapping;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.Completion;
import io.mkey4j.verbs.CompletionChannel;
import io.mkey4j.verbs.Connection;
import io.mkey4j.verbs.RdmaException.Reason;
import io.mkey4j.verbs.RemoteKey;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import java.util.concurrent.CompletableFuture;
import java.util.stream.IntStream;
import java.util.stream.LongStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Sends, receives, batches and completion channels. */
@Tag("contract")
class MessagesTest extends OnRig {
  private static final Duration LONG = Duration.ofMinutes(2);

  private KeyDomain domain;
  private BufferPool pool;

  private record Ends(Connection sender, Connection receiver) {}

  @BeforeEach
  void openDomain() {
    domain = domain(PLAIN);
    pool = domain.pool(Access.LOCAL_WRITE);
  }

  @ParameterizedTest
  @ValueSource(ints = {0, 1, 32, 64, 65, 200_000})
  void aMessageArrivesWithItsLength(int length) {
    Ends ends = connect(null);
    byte[] bytes = new byte[length];
    new Random(length).nextBytes(bytes);
    PooledBuffer source = closing(pool.take(length + 3));
    source.view().put(3, bytes);
    PooledBuffer target = closing(pool.take(length + 10));

    assertThat(ends.receiver.receive(7, target, 5, length + 5)).isTrue();
    assertThat(ends.sender.send(8, source, 3, length)).isTrue();

    assertThat(collect(ends.sender, 1))
        .extracting(Completion::id, Completion::isReceive, Completion::length)
        .containsExactly(tuple(8L, false, (long) length));
    assertThat(collect(ends.receiver, 1))
        .extracting(Completion::id, Completion::isReceive, Completion::length)
        .containsExactly(tuple(7L, true, (long) length));
    assertThat(target.view(5, length)).isEqualTo(ByteBuffer.wrap(bytes));
    assertThat(domain.stats().connections().bytesSent())
        .isEqualTo(length)
        .isEqualTo(domain.stats().connections().bytesReceived());
  }

  // The CPU must touch neither end, since their addresses are not the process's.
  @Test
  void aSmallMessageGoesBetweenKeysAtOtherAddresses() {
    Ends ends = connect(null);
    Mapping from = random(4 * KIB);
    Mapping to = untouched(4 * KIB);
    Registration source =
        closing(domain.register(Request.of(from.address(), 4 * KIB, Access.LOCAL_READ).iova(0)));
    Registration target =
        closing(domain.register(Request.of(to.address(), 4 * KIB, Access.LOCAL_WRITE).iova(0)));

    ends.receiver.receive(1, target, 0, 100);
    ends.sender.send(1, source, 0, 8);

    collect(ends.sender, 1).get(0).check();
    collect(ends.receiver, 1).get(0).check();
    assertThat(to.get(0, 8)).isEqualTo(from.get(0, 8));
  }

  @Test
  void aBatchKeepsItsOrderAndItsLimits() {
    Ends ends = connect(null);
    PooledBuffer numbers = closing(pool.take(200));
    PooledBuffer target = closing(pool.take(200));
    IntStream.range(0, 200).forEach(i -> numbers.view().put(i, (byte) i));

    ends.receiver.batch(
        () ->
            IntStream.range(0, 101)
                .forEach(
                    i -> assertThat(ends.receiver.receive(i, target, i, 1)).isEqualTo(i < 100)));
    ends.sender.batch(
        () -> IntStream.range(0, 100).forEach(i -> ends.sender.send(i, numbers, i, 1)));

    List<Long> ids = LongStream.range(0, 100).boxed().toList();
    assertThat(collect(ends.sender, 100))
        .allMatch(each -> each.failure().isEmpty())
        .extracting(Completion::id)
        .isEqualTo(ids);
    assertThat(collect(ends.receiver, 100)).extracting(Completion::id).isEqualTo(ids);
    assertThat(target.view(0, 100)).isEqualTo(numbers.view(0, 100));
  }

  @Test
  void aSmallSendCarriesWhatTheReadBeforeItFetched() {
    Ends ends = connect(null);
    OwnedMemory owned = closing(domain.allocate(8, RW));
    owned.view().putLong(0, 42);
    PooledBuffer passed = closing(pool.take(8));
    PooledBuffer target = closing(pool.take(8));
    RemoteKey key = owned.remote();

    ends.receiver.receive(1, target, 0, 8);
    ends.sender.batch(
        () -> {
          ends.sender.read(1, key, passed, 0);
          ends.sender.send(2, passed, 0, 8);
        });

    collect(ends.sender, 2).forEach(Completion::check);
    collect(ends.receiver, 1);
    assertThat(target.view().getLong(0)).isEqualTo(42);
  }

  @Test
  void aSendThatFindsNoReceiveSaysSo() {
    Ends ends = connect(null);
    PooledBuffer buffer = closing(pool.take(8));
    ends.sender.receive(1, buffer, 0, 8);

    ends.sender.send(2, buffer, 0, 8);

    List<Completion> ended = collect(ends.sender, 2);
    assertThat(failure(Reason.NO_RECEIVE, ended.get(0)::check)).hasMessageContaining("no receive");
    failure(Reason.CANCELLED, ended.get(1)::check);
  }

  @Test
  void aMessageThatIsTooLongFailsAtBothEnds() {
    Ends ends = connect(null);
    PooledBuffer buffer = closing(pool.take(200));

    ends.receiver.receive(1, buffer, 0, 10);
    ends.sender.send(1, buffer, 100, 100);

    assertThat(collect(ends.sender, 1).get(0).failure()).isPresent();
    assertThat(collect(ends.receiver, 1).get(0).failure()).isPresent();
    assertThat(ends.receiver.isBroken()).isTrue();
  }

  @Test
  void misuseIsNamed() {
    PooledBuffer buffer = closing(pool.take(8));
    Connection plain = closing(Connection.open(domain.protectionDomain()));
    CompletionChannel channel = closing(CompletionChannel.open(domain.protectionDomain()));
    Ends ends = connect(channel);

    assertThatIllegalStateException()
        .isThrownBy(() -> plain.receive(1, buffer, 0, 8))
        .withMessageContaining("messages(");
    assertThatIllegalArgumentException().isThrownBy(() -> ends.sender.send(1, buffer, 1, 8));
    assertThatIllegalArgumentException()
        .isThrownBy(() -> Connection.builder(rig().newPd()).channel(channel));
    assertThatIllegalStateException()
        .isThrownBy(channel::close)
        .withMessageContaining("2 open connections");
    assertThat(ends.sender.port()).isPositive();
    assertThat(ends.sender.toString()).contains(ends.sender.gid());
  }

  @Test
  void oneThreadSleepsForManyConnectionsAndMissesNothing() {
    CompletionChannel channel = closing(CompletionChannel.open(domain.protectionDomain()));
    PooledBuffer buffer = closing(pool.take(8));
    List<Ends> all = Stream.generate(() -> connect(channel)).limit(5).toList();
    for (Ends ends : all) {
      ends.sender.receive(0, buffer, 0, 0);
      ends.receiver.receive(0, buffer, 0, 0);
    }
    assertThat(channel.await(Duration.ofMillis(20))).as("while nothing has ended").isEmpty();

    // Each message that arrives is answered, so one lost event would stop its pair for good.
    all.forEach(ends -> ends.sender.send(0, buffer, 0, 0));
    for (int ended = 0; ended < all.size(); ) {
      List<Connection> ready = channel.await(LONG);
      assertThat(ready).isNotEmpty();
      for (Connection connection : ready) {
        for (Completion completion : connection.poll()) {
          completion.check();
          if (completion.isReceive() && completion.id() == 100) {
            ended++;
          } else if (completion.isReceive()) {
            connection.receive(completion.id() + 1, buffer, 0, 0);
            connection.send(0, buffer, 0, 0);
          }
        }
      }
    }
  }

  @Test
  void aWaitEndsWithAWakeUpOrAClose() {
    CompletionChannel channel = CompletionChannel.open(domain.protectionDomain());
    channel.wakeUp();
    assertThat(channel.await(Duration.ofDays(1))).isEmpty();

    CompletableFuture<List<Connection>> waiting =
        CompletableFuture.supplyAsync(
            () -> channel.await(Duration.ofDays(1)), task -> new Thread(task).start());
    channel.close();

    assertThat(waiting.handle((ready, closedFirst) -> true)).succeedsWithin(LONG);
    assertThatIllegalStateException().isThrownBy(() -> channel.await(Duration.ZERO));
  }

  private Ends connect(CompletionChannel channel) {
    Connection.Builder builder = Connection.builder(domain.protectionDomain()).messages(100);
    if (channel != null) {
      builder.channel(channel);
    }
    Ends ends = new Ends(closing(builder.open()), closing(builder.open()));
    ends.sender.connect(ends.receiver.address());
    ends.receiver.connect(ends.sender.address());
    return ends;
  }

  private static List<Completion> collect(Connection connection, int count) {
    List<Completion> all = new ArrayList<>();
    while (all.size() < count) {
      List<Completion> more = connection.await(LONG);
      assertThat(more).isNotEmpty();
      all.addAll(more);
    }
    return all;
  }
}
