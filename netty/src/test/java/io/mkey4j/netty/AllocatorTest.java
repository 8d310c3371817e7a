package io.mkey4j.netty;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.catchThrowable;

import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.ksm.Lease;
import io.mkey4j.ksm.OwnedMemory;
import io.mkey4j.ksm.Settings;
import io.mkey4j.sim.SimulatedDevice;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.internal.os.LibcAbi;
import io.netty.buffer.ByteBuf;
import io.netty.buffer.ByteBufUtil;
import io.netty.buffer.Unpooled;
import io.netty.util.AsciiString;
import java.nio.ByteBuffer;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;

class AllocatorTest {
  private final SimulatedPool sim = new SimulatedPool("4m");
  private final RegisteredByteBufAllocator allocator = sim.allocator;

  @AfterEach
  void nothingIsLeft() {
    try (sim) {
      assertThat(sim.liveBuffers()).isZero();
    }
  }

  @Test
  void everyRefusalIsOutOfMemory() {
    assertThat(
            List.of(
                allocationFailure(SimulatedDevice.builder().memlock(1 << 20), 0),
                allocationFailure(SimulatedDevice.builder().maxKeys(1), 0),
                allocationFailure(SimulatedDevice.builder().ksm(false).maxMrSize(1 << 20), 0),
                allocationFailure(SimulatedDevice.builder(), LibcAbi.ENOMEM),
                allocationFailure(SimulatedDevice.builder(), LibcAbi.EAGAIN),
                allocationFailure(SimulatedDevice.builder(), LibcAbi.ENOSPC),
                allocationFailure(SimulatedDevice.builder(), LibcAbi.EIO)))
        .allSatisfy(
            thrown ->
                assertThat(thrown)
                    .isInstanceOf(OutOfMemoryError.class)
                    .hasCauseInstanceOf(RdmaException.class));
  }

  @Test
  void soIsALostDeviceAndAClosedPool() {
    sim.device.lose();
    sim.domain.whenLost().toCompletableFuture().join();
    assertThat(catchThrowable(allocator::buffer))
        .isInstanceOf(OutOfMemoryError.class)
        .hasCauseInstanceOf(RdmaException.class);
    sim.domain.close();
    assertThat(catchThrowable(allocator::buffer))
        .isInstanceOf(OutOfMemoryError.class)
        .hasCauseInstanceOf(IllegalStateException.class);
  }

  @Test
  void aBufferThatGrowsLargeMovesSeldomAndRegistersNothingTheThirdTime() {
    try (SimulatedPool large = new SimulatedPool("256m")) {
      long before = 0;
      for (int message = 0; message < 3; message++) {
        before = large.device.regionsCreated();
        ByteBuf buffer = large.allocator.buffer(4 << 20);
        Set<Long> addresses = new HashSet<>();
        for (int piece = 0; piece < 64; piece++) {
          addresses.add(buffer.writeByte(piece).writeZero((1 << 20) - 1).memoryAddress());
        }
        assertThat(buffer.getByte(37 << 20)).isEqualTo((byte) 37);
        assertThat(addresses).hasSizeLessThanOrEqualTo(5);
        buffer.release();
      }
      assertThat(large.device.regionsCreated()).isEqualTo(before);
    }
  }

  @Test
  void itsMetricIsWhatThePoolHasPinned() {
    assertThat(allocator.metric().usedDirectMemory()).isZero();
    allocator.buffer(8).release();
    assertThat(allocator.metric().usedDirectMemory()).isEqualTo(2 << 20);
  }

  @Test
  void everyBufferButAHeapBufferLiesInThePool() {
    ByteBuf original = allocator.directBuffer().writeByte(1);
    for (ByteBuf buffer :
        List.of(
            original,
            original.copy(),
            allocator.buffer(),
            allocator.buffer(0),
            allocator.buffer(8, 16),
            allocator.ioBuffer(),
            allocator.compositeBuffer(),
            allocator.compositeBuffer(2))) {
      buffer.clear().writeLong(42);
      try (Lease lease = allocator.lease(buffer)) {
        assertThat(lease.iova()).isEqualTo(buffer.memoryAddress());
        assertThat(sim.read(lease)).isEqualTo(ByteBufUtil.getBytes(buffer));
      }
      buffer.release();
    }
    assertThat(sim.pool.stats().arenas()).isOne();
    ByteBuf heap = allocator.heapBuffer();
    assertThat(heap.hasArray()).isTrue();
    heap.release();
  }

  @Test
  void twoThousandSendsMakeAtMostFourRegions() {
    try (SimulatedPool large = new SimulatedPool("16g")) {
      for (int send = 0; send < 2000; send++) {
        ByteBuf message = large.allocator.buffer().writeInt(send).writeZero(send * 31);
        try (Lease lease = large.allocator.lease(message)) {
          message.release();
          assertThat(ByteBuffer.wrap(large.device.read(lease.rkey(), lease.iova(), 4)).getInt())
              .isEqualTo(send);
        }
      }
      assertThat(large.device.regionsCreated()).isBetween(1L, 4L);
      assertThat(large.liveBuffers()).isZero();
    }
  }

  @Test
  void aFullPoolIsOutOfMemoryAndLeavesAGrowingBufferAsItWas() {
    ByteBuf buffer = allocator.buffer(8).writeLong(42);
    assertThatThrownBy(() -> allocator.buffer(5 << 20))
        .isInstanceOf(OutOfMemoryError.class)
        .hasMessageContaining("pool.max_bytes")
        .hasCauseInstanceOf(RdmaException.class);
    assertThatThrownBy(() -> buffer.capacity(4 << 20)).isInstanceOf(OutOfMemoryError.class);
    assertThat(buffer.capacity()).isEqualTo(8);
    assertThat(buffer.readLong()).isEqualTo(42);
    buffer.release();
  }

  // Netty has a path for buffers with an address, which must not need Unsafe.
  @Test
  void textIsWrittenWithOrWithoutUnsafe() {
    ByteBuf buffer = ByteBufUtil.writeUtf8(allocator, "grün ");
    ByteBufUtil.writeAscii(buffer, AsciiString.of("and red"));
    assertThat(buffer.toString(UTF_8)).isEqualTo("grün and red");
    buffer.release();
  }

  @Test
  void bytesPassToAndFromNettysOwnBuffers() {
    ByteBuf ours = allocator.buffer().writeLong(42);
    for (ByteBuf theirs :
        List.of(Unpooled.buffer(), Unpooled.directBuffer(), Unpooled.compositeBuffer())) {
      theirs.writeBytes(ours, 0, 8);
      assertThat(ours.setZero(0, 8).setBytes(0, theirs, 0, 8).getLong(0)).isEqualTo(42);
      theirs.release();
    }
    ours.release();
  }

  private static Throwable allocationFailure(SimulatedDevice.Builder builder, int errno) {
    SimulatedDevice card = builder.build();
    try (KeyDomain domain = KeyDomain.on(card.protectionDomain(), Settings.defaults());
        OwnedMemory takesAKey = domain.allocate(8, Access.LOCAL_READ)) {
      card.onRegister((address, length) -> errno);
      return catchThrowable(
          () -> new RegisteredByteBufAllocator(domain.pool(Access.LOCAL_WRITE)).buffer(4 << 20));
    }
  }
}
