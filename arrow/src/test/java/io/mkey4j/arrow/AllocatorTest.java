package io.mkey4j.arrow;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;
import static org.assertj.core.api.Assertions.assertThatIndexOutOfBoundsException;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.catchThrowable;

import io.mkey4j.ksm.Grant;
import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.ksm.Lease;
import io.mkey4j.ksm.OwnedMemory;
import io.mkey4j.ksm.Settings;
import io.mkey4j.sim.SimulatedDevice;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.RemoteKey;
import io.mkey4j.verbs.internal.os.Libc;
import io.mkey4j.verbs.internal.os.LibcAbi;
import java.util.List;
import org.apache.arrow.memory.ArrowBuf;
import org.apache.arrow.memory.BufferAllocator;
import org.apache.arrow.memory.OutOfMemoryException;
import org.apache.arrow.memory.RootAllocator;
import org.junit.jupiter.api.Test;

class AllocatorTest extends OnSimulator {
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
                    .isInstanceOf(OutOfMemoryException.class)
                    .hasCauseInstanceOf(RdmaException.class));
  }

  @Test
  void aBufferKeepsItsBytesAfterItsDomainHasClosedUntilItIsReleased() {
    long address;
    try (ArrowBuf buffer = counting(allocator, 64)) {
      address = buffer.memoryAddress();
      domain.close();
      System.gc();

      assertThat(device.liveRegions()).isZero();
      assertThat(buffer.getByte(63)).isEqualTo((byte) 63);
      assertThatIllegalStateException().isThrownBy(() -> allocator.lease(buffer));
    }
    assertThat(Libc.isResident(address)).isFalse();
    assertThat(catchThrowable(() -> allocator.buffer(8)))
        .isInstanceOf(OutOfMemoryException.class)
        .hasCauseInstanceOf(IllegalStateException.class);
  }

  @Test
  void aBufferAndItsSlicesHaveTheKeyToTheirOwnBytes() {
    try (ArrowBuf buffer = counting(allocator, 64).readerIndex(61);
        Lease readable = allocator.lease(buffer);
        Lease slice = allocator.lease(buffer.slice(10, 20).slice(5, 2));
        Lease range = allocator.lease(buffer.slice(10, 20), 18, 2)) {
      assertThat(readable.iova()).isEqualTo(buffer.memoryAddress() + 61);
      assertThat(read(readable)).containsExactly(61, 62, 63);
      assertThat(read(slice)).containsExactly(15, 16);
      assertThat(read(range)).containsExactly(28, 29);
    }
  }

  @Test
  void aTransferredBufferAndItsLeaseOutliveTheFirstOwner() {
    try (BufferAllocator target = allocator.newChildAllocator("target", 0, 1024)) {
      ArrowBuf transferred;
      Lease early;
      try (BufferAllocator source = allocator.newChildAllocator("source", 0, 1024);
          ArrowBuf buffer = counting(source, 64)) {
        early = allocator.lease(buffer, 1, 2);
        transferred =
            buffer
                .getReferenceManager()
                .transferOwnership(buffer.slice(8, 3), target)
                .getTransferredBuffer();
      }
      try (early;
          transferred;
          Lease late = allocator.lease(transferred)) {
        assertThat(target.getAllocatedMemory()).isEqualTo(64);
        assertThat(read(early)).containsExactly(1, 2);
        assertThat(read(late)).containsExactly(8, 9, 10);
      }
    }
  }

  @Test
  void aLeaseKeepsItsBytesWhenTheBufferIsReleased() {
    ArrowBuf buffer = counting(allocator, 64);
    try (Lease lease = allocator.lease(buffer, 1, 3)) {
      buffer.close();
      try (ArrowBuf next = allocator.buffer(64)) {
        next.setZero(0, 64);
        assertThat(read(lease)).containsExactly(1, 2, 3);
      }
    }
  }

  @Test
  void aGrantIsByteExactAndClosesWithItsLease() {
    try (ArrowBuf buffer = counting(allocator, 64)) {
      Lease lease = allocator.lease(buffer.slice(10, 20));
      Grant grant = lease.grant(2, 3, Access.REMOTE_READ);
      RemoteKey key = grant.remote();
      assertThat(read(grant)).containsExactly(12, 13, 14);
      assertRefused(key, -1);
      assertRefused(key, 3);
      assertThatIllegalArgumentException().isThrownBy(() -> lease.grant(-1, 5, Access.REMOTE_READ));
      assertThatIllegalArgumentException().isThrownBy(() -> lease.grant(16, 5, Access.REMOTE_READ));
      lease.close();
      lease.close();
      assertRefused(key, 0);
      assertThatIllegalStateException().isThrownBy(lease::lkey);
      assertThat(pool.stats().liveBuffers()).isOne();
    }
  }

  @Test
  void noBytesGiveAnEmptyKey() {
    try (Lease lease = allocator.lease(allocator.buffer(0))) {
      assertThat(lease.remote().isEmpty()).isTrue();
    }
    assertThat(pool.stats().pinnedBytes()).isZero();
  }

  @Test
  void aForeignBufferIsRefused() {
    try (ArrowBuf own = allocator.buffer(64)) {
      for (BufferAllocator other :
          List.of(new RootAllocator(), new RegisteredRootAllocator(pool))) {
        try (other;
            ArrowBuf foreign = counting(other, 8)) {
          assertThatIllegalArgumentException()
              .isThrownBy(() -> allocator.lease(foreign))
              .withMessageContaining("not from this allocator");
        }
      }
    }
  }

  @Test
  void aReleasedBufferIsRefusedThoughAnotherHasItsAddress() {
    ArrowBuf released = counting(allocator, 64);
    released.close();
    try (ArrowBuf next = counting(allocator, 64)) {
      assertThat(next.memoryAddress()).isEqualTo(released.memoryAddress());
      assertThatIllegalStateException()
          .isThrownBy(() -> allocator.lease(released))
          .withMessageContaining("released");
      assertThatIllegalStateException().isThrownBy(() -> allocator.piece(released));
      assertThatIndexOutOfBoundsException()
          .isThrownBy(() -> allocator.lease(next.slice(0, 10), 5, 6));
    }
  }

  @Test
  void thePoolsLimitIsArrowsOutOfMemoryException() {
    try (ArrowBuf held = allocator.buffer(64)) {
      assertThatThrownBy(() -> allocator.buffer(256 << 20))
          .isInstanceOf(OutOfMemoryException.class)
          .hasMessageContaining("pool.max_bytes")
          .hasCauseInstanceOf(RdmaException.class);
      assertThat(allocator.getAllocatedMemory()).isEqualTo(held.capacity());
    }
  }

  @Test
  void twoThousandSendsMakeAtMostFourRegions() {
    for (int send = 0; send < 2000; send++) {
      try (ArrowBuf buffer = allocator.buffer(1 + send * 31L);
          Lease lease = allocator.lease(buffer, 0, 1)) {
        buffer.setByte(0, send);
        assertThat(read(lease)).containsExactly((byte) send);
      }
    }
    assertThat(device.regionsCreated()).isBetween(1L, 4L);
  }

  private static ArrowBuf counting(BufferAllocator from, int length) {
    ArrowBuf buffer = from.buffer(length);
    for (int value = 0; value < length; value++) {
      buffer.writeByte(value);
    }
    return buffer;
  }

  private void assertRefused(RemoteKey key, long offset) {
    assertThatThrownBy(() -> device.read(key.rkey(), key.iova() + offset, 1))
        .isInstanceOf(RdmaException.class);
  }

  private static Throwable allocationFailure(SimulatedDevice.Builder builder, int errno) {
    SimulatedDevice card = builder.build();
    try (KeyDomain domain = KeyDomain.on(card.protectionDomain(), Settings.defaults());
        OwnedMemory takesAKey = domain.allocate(8, Access.LOCAL_READ)) {
      card.onRegister((address, length) -> errno);
      return catchThrowable(
          () -> new RegisteredRootAllocator(domain.pool(Access.LOCAL_WRITE)).buffer(4 << 20));
    }
  }
}
