package io.mkey4j.contract;

import static io.mkey4j.contract.Sources.READ;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;

import io.mkey4j.arrow.RegisteredRootAllocator;
import io.mkey4j.contract.Sources.Kind;
import io.mkey4j.ksm.Grant;
import io.mkey4j.ksm.Lease;
import io.mkey4j.ksm.Piece;
import io.mkey4j.ksm.PooledBuffer;
import io.mkey4j.netty.RegisteredByteBufAllocator;
import io.mkey4j.testkit.Rig;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.MemoryKey;
import io.mkey4j.verbs.RemoteKey;
import io.netty.buffer.ByteBuf;
import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.List;
import java.util.stream.Stream;
import org.apache.arrow.memory.ArrowBuf;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

@Tag("contract")
class HostLeaseTest extends LeaseContract {
  @Override
  Stream<Kind> kinds() {
    return Stream.of(Kind.values()).filter(kind -> kind != Kind.GPU);
  }

  @ParameterizedTest
  @EnumSource(names = {"POOLED", "SHARED", "NETTY", "ARROW", "FILE"})
  void anEmptyLeaseHasNoKeyAndOtherwiseActsAsAnyOther(Kind kind) {
    Lease empty = sources.lease(kind, 0);
    Grant grant = empty.grant(READ);
    Grant gathered = sources.closing(sources.domain.gather(List.of(Piece.of(empty)), READ, 0));
    for (MemoryKey key : List.of(empty, grant, gathered)) {
      assertThat(RemoteKey.decode(key.remote().encode())).isEqualTo(RemoteKey.empty(READ));
      assertThat(key.iova() | key.lkey() | key.rkey()).isZero();
    }
    assertThatIllegalArgumentException().isThrownBy(() -> empty.grant(Access.REMOTE_WRITE));
    assertThatIllegalArgumentException().isThrownBy(() -> empty.grant(0, 1, READ));
    assertThat(sources.domain.stats().keys()).isZero();
    empty.close();
    assertEnded(empty);
    assertThatIllegalStateException().isThrownBy(grant::rkey);
    assertThat(sources.regionsInUse()).isZero();

    Lease outlived = sources.lease(kind, 0);
    sources.domain.close();
    assertEnded(outlived);
  }

  @Test
  void noEarlierOwnersBytesReachAPeer() {
    RegisteredByteBufAllocator netty = new RegisteredByteBufAllocator(sources.pool);
    RegisteredRootAllocator arrow = sources.closing(new RegisteredRootAllocator(sources.pool));
    // Lengths of one size class, then others over the same bytes once they are joined.
    for (int length : new int[] {3900, 4096, 3900, 70_000, 1_200_000, 1_500_000, 64}) {
      try (PooledBuffer buffer = sources.pool.take(length)) {
        assertZeroAndSoil(buffer, buffer.view());
      }
      ByteBuf grown = netty.buffer(1).capacity(length);
      try (Lease lease = netty.lease(grown, 0, length)) {
        assertZeroAndSoil(lease, grown.nioBuffer(0, length));
      } finally {
        grown.release();
      }
      try (ArrowBuf buffer = arrow.buffer(length);
          Lease lease = arrow.lease(buffer, 0, buffer.capacity())) {
        assertZeroAndSoil(lease, buffer.nioBuffer(0, (int) buffer.capacity()));
      }
    }
  }

  @Test
  void buffersAreNotZeroedForTrustedPeers() throws Exception {
    reopen(Rig.open(), DEFAULTS.withStrict("ksm.trust_peers", "yes"));
    try (PooledBuffer first = sources.pool.take(8)) {
      first.view().putLong(42);
    }
    try (PooledBuffer second = sources.pool.take(8)) {
      assertThat(second.view().getLong()).isEqualTo(42);
    }
  }

  private void assertZeroAndSoil(Lease lease, ByteBuffer bytes) {
    byte[] seen = read(lease.remote(), 0, (int) lease.length());
    assertThat(Arrays.mismatch(seen, new byte[seen.length])).isEqualTo(-1);
    Arrays.fill(seen, (byte) 7);
    bytes.put(seen);
  }
}
