package io.mkey4j.ksm;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.mkey4j.testkit.Mapping;
import io.mkey4j.testkit.Rig;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.MemoryKey;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.internal.os.Libc;
import io.mkey4j.verbs.internal.seam.Pd;
import io.mkey4j.verbs.internal.seam.Peer;
import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.function.Consumer;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** On both models of the card, a memfd stands for a dma-buf. Soft-RoCE takes none. */
abstract class DmabufContract {
  static final int MIB = 1 << 20;
  private static final int SIZE = 4 * MIB;
  private static final int OFFSET = 4608;
  private static final Access RW = Access.REMOTE_READ_WRITE;
  static final Settings CHUNKED =
      Settings.defaults().with("ksm.threshold", "2m").with("ksm.chunk_size", "1m");

  private final byte[] content = new byte[SIZE];
  int fd;

  abstract Rig withSmallRegions();

  @BeforeEach
  void makeDmabuf() throws IOException {
    fd = Mapping.libc("memfd_create", "dmabuf-test", 0);
    new Random(1).nextBytes(content);
    Files.write(Path.of("/proc/self/fd/" + fd), content);
  }

  @AfterEach
  void noDuplicateIsLeft() {
    closeDescriptor();
    assertThat(descriptors()).isZero();
  }

  @ParameterizedTest
  @ValueSource(ints = {8192, 3 * MIB})
  void everyKindOfKeyWorksAfterTheDescriptorIsClosed(int length) {
    try (Rig rig = Rig.open();
        KeyDomain domain = KeyDomain.on(rig.pd(), CHUNKED);
        KeyDomain other = KeyDomain.on(rig.newPd(), CHUNKED);
        Registration memory = domain.register(request(length))) {
      closeDescriptor();
      assertThat(List.of(memory.address(), memory.iova())).containsOnly((long) OFFSET);
      assertThat(memory.plan().chunks()).hasSize(length == 8192 ? 1 : 4);
      assertShows(rig.peer(), memory, 0);
      assertShows(rig.peer(), memory.grant(7, length - 9, RW), 7);
      assertShows(rig.peer(), memory.rebased(7, 100, RW, 0), 7);
      assertShows(rig.peer(), memory.symmetricKey(0, RW, 1L << 40), 0);
      assertShows(
          rig.peer(),
          domain.gather(List.of(Piece.of(memory, 5, 3), Piece.of(memory, 8, 9)), RW),
          5);
      try (Grant imported = other.importKey(memory.export(RW).token())) {
        assertShows(rig.peer(Pd.of(other.protectionDomain())), imported, 0);
      }
      Grant atomic = memory.atomicKey();
      long before = rig.peer().fetchAdd(atomic.rkey(), atomic.iova(), 1);
      assertThat(rig.peer().fetchAdd(atomic.rkey(), atomic.iova(), 1)).isEqualTo(before + 1);
      assertThat(rig.peer().read(memory.rkey(), memory.iova(), 8)).isNotEqualTo(part(0, 8));
    }
  }

  @Test
  void withoutDevxAGrantIsARegionOfItsOwnAfterTheDescriptorIsClosed() {
    try (Rig rig = Rig.open();
        KeyDomain domain = KeyDomain.on(rig.pd(), CHUNKED.with("mlx5.devx", "no"))) {
      Registration memory = domain.register(request(3 * MIB).iova((1L << 40) + OFFSET));
      closeDescriptor();
      assertShows(rig.peer(), memory, 0);
      assertShows(rig.peer(), memory.grant(MIB + 7, 100, RW), MIB + 7);
      assertThat(rig.liveRegions()).isEqualTo(2);
      memory.close();
      assertThat(descriptors()).isZero();
    }
  }

  @Test
  void anAsynchronousRegistrationNeedsTheDescriptorOnlyUntilItsCallReturns() {
    List<Runnable> held = new CopyOnWriteArrayList<>();
    try (Rig rig = Rig.open();
        KeyDomain domain = KeyDomain.on(rig.pd(), CHUNKED)) {
      PendingRegistration cancelled = domain.registerAsync(request(100).executor(held::add));
      PendingRegistration pending = domain.registerAsync(request(100).executor(held::add));
      closeDescriptor();
      if (!cancelled.cancel()) {
        cancelled.result().join().close();
      }
      held.forEach(Runnable::run);
      try (Registration memory = pending.result().join()) {
        assertShows(rig.peer(), memory, 0);
      }
    }
  }

  @Test
  void segmentsAndSeveralCardsShareADuplicateUntilTheLastCloses() {
    Settings plain = Settings.defaults().with("mlx5.devx", "no");
    try (Rig rig = withSmallRegions();
        KeyDomain domain = KeyDomain.on(rig.pd(), plain);
        KeyDomain other = KeyDomain.on(rig.newPd(), plain);
        Registrations segments = domain.registerSegments(request(2 * MIB));
        Registrations both = KeyDomain.registerOnAll(List.of(domain, other), request(100))) {
      assertThatThrownBy(() -> domain.register(request(2 * MIB)))
          .hasMessageContaining("KeyDomain.registerSegments");
      closeDescriptor();
      assertThat(segments.list())
          .hasSize(3)
          .allSatisfy(each -> assertShows(rig.peer(), each, (int) each.address() - OFFSET));
      both.list().get(0).close();
      assertShows(rig.peer(Pd.of(other.protectionDomain())), both.list().get(1).grant(1, 5, RW), 1);
      assertThat(descriptors()).isEqualTo(2);
    }
  }

  @Test
  void aBadDescriptorIsNamedWithItsCause() {
    int device = Libc.openForReading(Path.of("/dev/zero"));
    int closed = Libc.duplicate(fd, "a dma-buf", 900);
    Libc.close(closed);
    try (Rig rig = Rig.open();
        KeyDomain domain = KeyDomain.on(rig.pd(), CHUNKED)) {
      Map<Request, String> causes =
          Map.of(
              Request.ofDmabuf(closed, 0, 1, RW), "is not open",
              Request.ofDmabuf(device, 0, 1, RW), "is no dma-buf, but /dev/zero",
              request(SIZE - OFFSET + 1), "has 4194304 bytes, which is too short");
      List<Consumer<Request>> calls =
          List.of(
              domain::register,
              domain::registerAsync,
              domain::registerSegments,
              request -> KeyDomain.registerOnAll(List.of(domain), request));
      for (Consumer<Request> call : calls) {
        causes.forEach(
            (request, cause) ->
                assertThatThrownBy(() -> call.accept(request))
                    .isInstanceOf(RdmaException.class)
                    .hasMessageContaining(
                        "descriptor " + request.dmabuf().getAsInt() + " " + cause));
      }
      domain.close();
      calls.forEach(
          call -> assertThatIllegalStateException().isThrownBy(() -> call.accept(request(1))));
    } finally {
      Libc.close(device);
    }
  }

  @Test
  void whatMakesNoSenseForADmabufIsRefused() {
    List<Runnable> wrong =
        List.of(
            () -> Request.ofDmabuf(-1, 0, 1, RW),
            () -> Request.ofDmabuf(fd, -1, 1, RW),
            () -> Request.ofDmabuf(fd, Long.MAX_VALUE, 1, RW),
            () -> request(1).onDemand(true),
            () -> request(1).hugePages(true),
            () -> request(1).allowCopy(true));
    wrong.forEach(
        call ->
            assertThatIllegalArgumentException()
                .isThrownBy(call::run)
                .withMessageContaining("descriptor"));
    assertThatIllegalArgumentException()
        .isThrownBy(() -> request(1).iova(0))
        .withMessageContaining("page offset");
  }

  Request request(long length) {
    return Request.ofDmabuf(fd, OFFSET, length, RW);
  }

  private void assertShows(Peer peer, MemoryKey key, int from) {
    int length = (int) key.length();
    assertThat(Arrays.mismatch(peer.read(key.rkey(), key.iova(), length), part(from, length)))
        .isEqualTo(-1);
    assertThatThrownBy(() -> peer.read(key.rkey(), key.iova() + length, 1))
        .isInstanceOf(RdmaException.class);
  }

  private byte[] part(int from, int length) {
    return Arrays.copyOfRange(content, OFFSET + from, OFFSET + from + length);
  }

  private void closeDescriptor() {
    if (fd >= 0) {
      Libc.close(fd);
      fd = -1;
    }
  }

  static long descriptors() {
    return Stream.of(new File("/proc/self/fd").listFiles()).filter(DmabufContract::isOurs).count();
  }

  private static boolean isOurs(File descriptor) {
    try {
      return Files.readSymbolicLink(descriptor.toPath()).toString().contains("dmabuf-test");
    } catch (IOException closedMeanwhile) {
      return false;
    }
  }
}
