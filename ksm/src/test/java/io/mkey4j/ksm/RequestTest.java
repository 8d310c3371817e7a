package io.mkey4j.ksm;

import static org.assertj.core.api.Assertions.assertThat;

import io.mkey4j.verbs.Access;
import java.nio.ByteBuffer;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.Executor;
import org.junit.jupiter.api.Test;

class RequestTest {
  private final Request plain = Request.of(0x10_0010, 100, Access.REMOTE_READ);

  @Test
  void eachOptionGivesANewRequestThatKeepsTheOthers() {
    Executor executor = Runnable::run;
    ProgressListener listener = (phase, done, total) -> {};
    Request full =
        plain
            .reason("pool")
            .iova(0x10)
            .owner("a")
            .executor(executor)
            .progress(listener)
            .relaxedOrdering(true)
            .onDemand(true)
            .owner("b");
    assertThat(everythingOf(full))
        .containsExactly(
            0x10_0010L,
            100L,
            Access.REMOTE_READ,
            0x10L,
            Optional.of("pool"),
            List.of("a", "b"),
            Optional.of(executor),
            Optional.of(listener),
            true,
            true);
    assertThat(everythingOf(plain))
        .containsExactly(
            0x10_0010L,
            100L,
            Access.REMOTE_READ,
            0x10_0010L,
            Optional.empty(),
            List.of(),
            Optional.empty(),
            Optional.empty(),
            false,
            false);
  }

  @Test
  void aBufferIsItsOwnOwnerFromItsPositionToItsLimit() {
    ByteBuffer buffer = ByteBuffer.allocateDirect(64);
    long start = Request.of(buffer, Access.LOCAL_READ).address();
    Request part = Request.of(buffer.position(5).limit(12), Access.LOCAL_READ);
    assertThat(part.address()).isEqualTo(start + 5);
    assertThat(part.length()).isEqualTo(7);
    assertThat(part.owners()).singleElement().isSameAs(buffer);
  }

  private static List<Object> everythingOf(Request request) {
    return List.of(
        request.address(),
        request.length(),
        request.access(),
        request.iova(),
        request.reason(),
        request.owners(),
        request.executor(),
        request.progress(),
        request.relaxedOrdering(),
        request.onDemand());
  }
}
