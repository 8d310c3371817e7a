package io.mkey4j.ksm;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.tuple;

import com.ibm.disni.verbs.IbvPd;
import com.ibm.disni.verbs.IbvRecvWR;
import com.ibm.disni.verbs.IbvSendWR;
import com.ibm.disni.verbs.IbvSge;
import com.ibm.disni.verbs.RdmaCm;
import com.ibm.disni.verbs.RdmaProvider;
import com.ibm.disni.verbs.RdmaVerbs;
import com.ibm.disni.verbs.impl.NatObject;
import io.mkey4j.sim.SimulatedDevice;
import io.mkey4j.testkit.ChildJvm;
import io.mkey4j.testkit.Mapping;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.MemoryKey;
import io.mkey4j.verbs.RemoteKey;
import io.mkey4j.verbs.disni.Disni;
import io.mkey4j.verbs.internal.qp.QueueAbi;
import io.mkey4j.verbs.internal.qp.QueuePeer;
import io.mkey4j.verbs.internal.seam.WorkRequest;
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
    // Each has a key that joins its chunks, and the lease also its exact one.
    assertThat(domain.stats().keys()).isEqualTo(3);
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
  void everyRequestHasAnIdOfItsOwnAndMessagesHaveTheirEntry() {
    Registration key = domain(PLAIN).allocate(4096, RW);

    IbvSendWR send = Disni.send(key, 5, 100);
    IbvRecvWR receive = Disni.receive(key, 7, 200);

    assertThat(
            List.of(
                send.getWr_id(),
                receive.getWr_id(),
                Disni.reads(key.remote(), key, 0).getFirst().getWr_id(),
                Disni.writes(key, 0, key.remote()).getFirst().getWr_id()))
        .doesNotHaveDuplicates()
        .doesNotContain(0L);
    assertThat(
            List.of(
                send.getOpcode(),
                send.getNum_sge(),
                receive.getNum_sge(),
                Disni.send(key, 0, 0).getNum_sge()))
        .containsExactly(IbvSendWR.IBV_WR_SEND, 1, 1, 0);
    assertThat(List.of(send.getSge(0), receive.getSg_list().getFirst()))
        .extracting(IbvSge::getAddr, IbvSge::getLength, IbvSge::getLkey)
        .containsExactly(
            tuple(key.iova() + 5, 100, key.lkey()), tuple(key.iova() + 7, 200, key.lkey()));
    assertThatThrownBy(() -> Disni.borrow(null)).hasMessageContaining("connected or accepted");
  }

  @Test
  @Tag("standin")
  void endpointsOnOnePdShareADomainUntilTheLastHasGone() throws IOException {
    SharedDomain first = SharedDomain.on(Disni.borrow(new NativePd(rig().pd().ibvPd())), PLAIN);
    SharedDomain second = SharedDomain.on(Disni.borrow(new NativePd(rig().pd().ibvPd())), PLAIN);
    assertThat(first.domain())
        .isSameAs(second.domain())
        .isNotSameAs(closing(SharedDomain.on(rig().newPd(), PLAIN)).domain());
    OwnedMemory memory = first.domain().allocate(8, RW);

    first.close();
    first.close();
    assertThat(read(memory, 0, 1)).containsExactly(0);
    second.close();

    assertThat(rig().liveRegions()).isZero();
  }

  @Test
  void theMissingJvmFlagIsNamed() {
    String flag = "--add-exports=java.base/sun.nio.ch=ALL-UNNAMED";

    assertThat(ChildJvm.of(Probing.class).run().stdout()).contains(flag, "libdisni.so");
    assertThat(ChildJvm.of(Probing.class).jvmOption(flag).run().stdout())
        .contains("libdisni.so")
        .doesNotContain(flag);
  }

  static final class Probing {
    public static void main(String[] arguments) {
      System.out.println(Features.probe(Settings.defaults()).get("disni").reason());
    }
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
    WorkRequest.Operation operation =
        switch (request.getOpcode()) {
          case QueueAbi.WR_RDMA_READ -> WorkRequest.Operation.READ;
          case QueueAbi.WR_RDMA_WRITE -> WorkRequest.Operation.WRITE;
          default -> throw new AssertionError(request.getOpcode());
        };
    connection.run(
        new WorkRequest(
            operation,
            sge.getAddr(),
            sge.getLkey(),
            request.getRdma().getRemote_addr(),
            request.getRdma().getRkey(),
            sge.getLength()));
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
