package io.mkey4j.netty;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;
import static org.assertj.core.api.Assertions.assertThatIndexOutOfBoundsException;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.mkey4j.ksm.Grant;
import io.mkey4j.ksm.Lease;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.RemoteKey;
import io.netty.buffer.ByteBuf;
import io.netty.buffer.ByteBufUtil;
import io.netty.buffer.Unpooled;
import io.netty.util.IllegalReferenceCountException;
import io.netty.util.ResourceLeakDetector;
import java.io.ByteArrayOutputStream;
import java.nio.ByteOrder;
import java.util.List;
import java.util.Random;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

class LeaseTest {
  private final ResourceLeakDetector.Level usualLevel = ResourceLeakDetector.getLevel();
  private final SimulatedPool sim = new SimulatedPool("4m");
  private final RegisteredByteBufAllocator allocator = sim.allocator;
  private final Random random = new Random(1);

  @AfterEach
  void nothingIsLeft() {
    ResourceLeakDetector.setLevel(usualLevel);
    try (sim) {
      assertThat(sim.liveBuffers()).isZero();
    }
  }

  // Leak detection wraps buffers in classes of its own.
  @ParameterizedTest
  @EnumSource(names = {"DISABLED", "PARANOID"})
  void everyViewHasTheKeyToItsOwnBytes(ResourceLeakDetector.Level level) {
    ResourceLeakDetector.setLevel(level);
    ByteBuf buffer = filled(100).skipBytes(7);
    for (ByteBuf view : views(buffer)) {
      try (Lease readable = allocator.lease(view);
          Lease part = allocator.lease(view, 3, 5)) {
        assertThat(sim.read(readable)).isEqualTo(ByteBufUtil.getBytes(view));
        assertThat(sim.read(part)).isEqualTo(ByteBufUtil.getBytes(view, 3, 5));
      }
    }
    buffer.release();
  }

  @ParameterizedTest
  @EnumSource(names = {"DISABLED", "PARANOID"})
  void aCompositeAndItsViewsHaveAKeyForEachComponent(ResourceLeakDetector.Level level) {
    ResourceLeakDetector.setLevel(level);
    ByteBuf nested = Unpooled.wrappedUnmodifiableBuffer(filled(30), filled(20));
    ByteBuf composite =
        allocator
            .compositeBuffer()
            .addComponents(
                true,
                filled(25).skipBytes(5),
                Unpooled.EMPTY_BUFFER,
                nested,
                filled(60).slice(10, 30))
            .skipBytes(7);
    for (ByteBuf view : views(composite)) {
      List<Lease> leases = allocator.leases(view);
      assertThat(leases).hasSize(4);
      assertThat(readAndClose(leases)).isEqualTo(ByteBufUtil.getBytes(view));
      assertThat(readAndClose(allocator.leases(view, 15, 30)))
          .isEqualTo(ByteBufUtil.getBytes(view, 15, 30));
      try (Grant whole = sim.domain.gather(allocator.pieces(view), Access.REMOTE_READ, 0)) {
        assertThat(sim.read(whole)).isEqualTo(ByteBufUtil.getBytes(view));
      }
    }
    assertThatIllegalArgumentException()
        .isThrownBy(() -> allocator.lease(composite))
        .withMessageContaining("4 components");
    try (Lease inOne = allocator.lease(composite, 20, 30)) {
      assertThat(sim.read(inOne)).isEqualTo(ByteBufUtil.getBytes(composite, 20, 30));
    }
    composite.release();
  }

  @Test
  void aPeerWritesIntoTheWritableBytes() {
    ByteBuf buffer = allocator.buffer(16).writeByte(1);
    try (Lease target = allocator.lease(buffer, buffer.writerIndex(), buffer.writableBytes())) {
      sim.device.write(target.rkey(), target.iova(), new byte[] {2, 3});
    }
    assertThat(ByteBufUtil.getBytes(buffer.writerIndex(3))).containsExactly(1, 2, 3);
    buffer.release();
  }

  @Test
  void aLeaseKeepsItsBytesWhenTheBufferGrowsOrIsReleased() {
    ByteBuf buffer = filled(64);
    ByteBuf slice = buffer.slice(8, 8);
    byte[] before = ByteBufUtil.getBytes(buffer);
    try (Lease old = allocator.lease(buffer)) {
      buffer.writeZero(1000).setLong(8, 42);
      try (Lease moved = allocator.lease(slice)) {
        assertThat(moved.iova()).isEqualTo(buffer.memoryAddress() + 8);
        buffer.release();
        filled(64).release();
        assertThat(sim.liveBuffers()).isEqualTo(2);
        assertThat(sim.read(old)).isEqualTo(before);
        assertThat(sim.read(moved)).containsExactly(0, 0, 0, 0, 0, 0, 0, 42);
      }
    }
  }

  @Test
  void aGatheredKeyClosesWhenTheBufferMoves() {
    ByteBuf buffer = filled(64);
    RemoteKey key = sim.domain.gather(allocator.pieces(buffer), Access.REMOTE_READ, 0).remote();
    buffer.writeZero(1000);
    assertRefused(key, 0);
    buffer.release();
  }

  @Test
  void aGrantIsByteExactAndClosesWithItsLease() {
    ByteBuf buffer = filled(100);
    Lease lease = allocator.lease(buffer.slice(10, 20));
    Grant grant = lease.grant(2, 5, Access.REMOTE_READ);
    RemoteKey key = grant.remote();
    assertThat(sim.read(grant)).isEqualTo(ByteBufUtil.getBytes(buffer, 12, 5));
    assertRefused(key, -1);
    assertRefused(key, 5);
    assertThatIllegalArgumentException().isThrownBy(() -> lease.grant(-1, 5, Access.REMOTE_READ));
    assertThatIllegalArgumentException().isThrownBy(() -> lease.grant(16, 5, Access.REMOTE_READ));
    lease.close();
    lease.close();
    assertRefused(key, 0);
    assertThatIllegalStateException().isThrownBy(lease::lkey);
    assertThatIllegalStateException().isThrownBy(() -> lease.grant(Access.REMOTE_READ));
    assertThat(sim.liveBuffers()).isOne();
    buffer.release();
  }

  @Test
  void noBytesGiveAnEmptyKey() {
    for (ByteBuf empty :
        List.of(
            allocator.buffer(),
            allocator.buffer(0),
            allocator.buffer(0, 0),
            allocator.compositeBuffer())) {
      try (Lease lease = allocator.lease(empty);
          Grant gathered = sim.domain.gather(allocator.pieces(empty), Access.REMOTE_READ, 0)) {
        assertThat(lease.remote().isEmpty()).isTrue();
        assertThat(gathered.length()).isZero();
      }
      assertThat(allocator.leases(empty)).isEmpty();
      empty.release();
    }
  }

  @Test
  void foreignBytesAreRefused() {
    RegisteredByteBufAllocator other =
        new RegisteredByteBufAllocator(sim.domain.pool(Access.REMOTE_READ));
    for (ByteBuf foreign :
        List.of(allocator.heapBuffer(), Unpooled.directBuffer(), other.buffer())) {
      ByteBuf mixed = Unpooled.wrappedBuffer(filled(8), foreign.writeLong(1));
      for (ByteBuf buffer : List.of(foreign, mixed)) {
        assertThatIllegalArgumentException()
            .isThrownBy(() -> allocator.leases(buffer))
            .withMessageContaining("not in this allocator's pool");
      }
      mixed.release();
    }
  }

  @Test
  void aWrongRangeOrAReleasedBufferIsRefused() {
    ByteBuf buffer = filled(100);
    List<ByteBuf> views = views(buffer);
    assertThatIndexOutOfBoundsException()
        .isThrownBy(() -> allocator.lease(buffer.slice(0, 10), 5, 6));
    assertThatIndexOutOfBoundsException().isThrownBy(() -> allocator.lease(buffer, 0, -1));
    buffer.release();
    for (ByteBuf view : views) {
      assertThatThrownBy(() -> allocator.lease(view))
          .isInstanceOf(IllegalReferenceCountException.class)
          .hasMessageContaining("released");
    }
  }

  @SuppressWarnings("deprecation")
  private static List<ByteBuf> views(ByteBuf buffer) {
    return List.of(
        buffer,
        buffer.slice(),
        buffer.duplicate().skipBytes(2),
        buffer.asReadOnly(),
        buffer.slice(3, 90).asReadOnly().slice(4, 80).duplicate(),
        buffer.order(ByteOrder.LITTLE_ENDIAN),
        Unpooled.unreleasableBuffer(buffer));
  }

  private ByteBuf filled(int length) {
    byte[] bytes = new byte[length];
    random.nextBytes(bytes);
    return allocator.buffer(length).writeBytes(bytes);
  }

  private byte[] readAndClose(List<Lease> leases) {
    ByteArrayOutputStream all = new ByteArrayOutputStream();
    leases.forEach(lease -> all.writeBytes(sim.read(lease)));
    leases.forEach(Lease::close);
    return all.toByteArray();
  }

  private void assertRefused(RemoteKey key, long offset) {
    assertThatThrownBy(() -> sim.device.read(key.rkey(), key.iova() + offset, 1))
        .isInstanceOf(RdmaException.class);
  }
}
