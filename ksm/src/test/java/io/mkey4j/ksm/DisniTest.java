package io.mkey4j.ksm;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;

import com.ibm.disni.verbs.IbvPd;
import com.ibm.disni.verbs.IbvSendWR;
import com.ibm.disni.verbs.IbvSge;
import com.ibm.disni.verbs.RdmaCm;
import com.ibm.disni.verbs.RdmaProvider;
import com.ibm.disni.verbs.RdmaVerbs;
import com.ibm.disni.verbs.impl.NatObject;
import io.mkey4j.sim.SimulatedDevice;
import io.mkey4j.testkit.Mapping;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.MemoryKey;
import io.mkey4j.verbs.RemoteKey;
import io.mkey4j.verbs.disni.Disni;
import io.mkey4j.verbs.internal.qp.QueueAbi;
import io.mkey4j.verbs.internal.qp.QueuePair;
import io.mkey4j.verbs.internal.qp.QueuePeer;
import java.io.IOException;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** The real DiSNI jar, without libdisni.so, which no registry has. */
class DisniTest extends OnRig {
  // An IbvPd's constructor asks the provider for verbs, and the stock one loads the native library.
  @BeforeAll
  static void doWithoutTheNativeLibrary() throws ReflectiveOperationException {
    var provider = RdmaProvider.class.getDeclaredField("provider");
    provider.setAccessible(true);
    provider.set(
        null,
        new RdmaProvider() {
          @Override
          public RdmaCm openCm() {
            return null;
          }

          @Override
          public RdmaVerbs openVerbs() {
            return null;
          }

          @Override
          public int getVersion() {
            return 0;
          }
        });
  }

  @Test
  @Tag("standin")
  void aBorrowedPdCarriesChunkedAndCachedKeys() throws IOException {
    KeyDomain domain =
        closing(KeyDomain.on(Disni.borrow(new NativePd(rig().pd().ibvPd())), CHUNKED));
    Mapping memory = random(3 * MIB);
    for (MemoryKey key :
        List.of(
            domain.register(memory.address(), 3 * MIB, RW),
            domain.cache().acquire(memory.address(), 3 * MIB, RW))) {
      IbvSendWR read = Disni.reads(key.remote().slice(MIB - 5, 10), key, 0).getFirst();
      assertThat(
              rig()
                  .peer()
                  .read(
                      read.getRdma().getRkey(),
                      read.getRdma().getRemote_addr(),
                      read.getSge(0).getLength()))
          .isEqualTo(memory.get(MIB - 5, 10));
    }
    assertThat(rig().liveKeys()).isEqualTo(2);
  }

  @Test
  @Tag("softroce")
  void theValuesInAFilledRequestMoveBytes() throws IOException {
    KeyDomain domain = closing(KeyDomain.on(Disni.borrow(new NativePd(rig().pd().ibvPd())), PLAIN));
    Mapping far = random(MIB);
    Mapping near = untouched(MIB);
    RemoteKey remote = domain.register(Request.of(far.address(), MIB, RW).iova(0)).remote();
    QueuePeer connection = closing((QueuePeer) QueuePeer.open(rig().pd()).orElseThrow());
    try (Lease local = domain.cache().acquire(near.address(), MIB, Access.LOCAL_WRITE)) {
      post(connection, Disni.reads(remote.slice(4001, 9000), local, 77).getFirst());
      post(connection, Disni.writes(local, 77, remote.slice(20_000, 9000)).getFirst());
    }
    assertThat(near.get(77, 9000)).isEqualTo(far.get(4001, 9000)).isEqualTo(far.get(20_000, 9000));
  }

  @ParameterizedTest
  @ValueSource(longs = {1L << 31, (1L << 32) + 4096})
  void aLengthBeyondAnIntIsRefusedOrSplitAndNeverWrapped(long length) {
    simulate(SimulatedDevice.builder().faultPages(false));
    Registration key =
        domain(PLAIN.with("ksm.prefault_threshold", "inf"))
            .register(untouched(length).address(), length, RW);
    assertThat(Disni.fill(new IbvSge(), key, 1, Integer.MAX_VALUE).getLength())
        .isEqualTo(Integer.MAX_VALUE);
    assertThatIllegalArgumentException()
        .isThrownBy(() -> Disni.fill(new IbvSge(), key, 0, length))
        .withMessageContaining("int");

    long next = key.iova();
    for (IbvSendWR request : Disni.writes(key, 0, key.remote())) {
      assertThat(List.of(request.getSge(0).getAddr(), request.getRdma().getRemote_addr()))
          .containsOnly(next);
      assertThat(List.of(request.getSge(0).getLkey(), request.getRdma().getRkey()))
          .containsOnly(key.rkey());
      assertThat(request.getNum_sge()).isEqualTo(1);
      next += request.getSge(0).getLength();
      assertThat(request.getSend_flags())
          .isEqualTo(next == key.iova() + length ? QueueAbi.SEND_SIGNALED : 0);
    }
    assertThat(next).isEqualTo(key.iova() + length);
  }

  @Test
  void misuseIsNamed() throws IOException {
    Registration key = domain(PLAIN).allocate(4096, Access.REMOTE_READ);
    IbvPd closed = new NativePd(8);
    closed.close();
    IbvPd foreign = new IbvPd(null);
    Map<String, Runnable> calls =
        Map.of(
            "is closed",
            () -> Disni.borrow(closed),
            "native provider",
            () -> Disni.borrow(foreign),
            "outside",
            () -> Disni.sges(key, 4095, 2),
            "needs LOCAL_WRITE",
            () -> Disni.reads(key.remote(), key, 0),
            "REMOTE_WRITE",
            () -> Disni.writes(key, 0, key.remote()));
    calls.forEach(
        (cause, call) ->
            assertThatIllegalArgumentException()
                .isThrownBy(call::run)
                .withMessageContaining(cause));
  }

  private static void post(QueuePeer connection, IbvSendWR request) {
    IbvSge sge = request.getSge(0);
    QueuePair.Span local = new QueuePair.Span(sge.getAddr(), sge.getLength(), sge.getLkey());
    connection.use(
        pair -> {
          switch (request.getOpcode()) {
            case QueueAbi.WR_RDMA_READ ->
                pair.read(local, request.getRdma().getRemote_addr(), request.getRdma().getRkey());
            case QueueAbi.WR_RDMA_WRITE ->
                pair.write(local, request.getRdma().getRemote_addr(), request.getRdma().getRkey());
            default -> throw new AssertionError(request.getOpcode());
          }
        });
  }

  private static final class NativePd extends IbvPd implements NatObject {
    private final long pointer;

    NativePd(long pointer) throws IOException {
      super(null);
      this.pointer = pointer;
    }

    @Override
    public long getObjId() {
      return pointer;
    }
  }
}
