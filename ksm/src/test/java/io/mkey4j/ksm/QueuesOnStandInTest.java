package io.mkey4j.ksm;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.mkey4j.testkit.Mapping;
import io.mkey4j.verbs.Connection;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.RemoteKey;
import io.mkey4j.verbs.internal.ibv.Ibv;
import io.mkey4j.verbs.internal.ibv.VerbsPd;
import io.mkey4j.verbs.internal.os.Libc;
import io.mkey4j.verbs.internal.os.LibcAbi;
import io.mkey4j.verbs.internal.qp.QueueAbi;
import io.mkey4j.verbs.internal.qp.QueuePair;
import io.mkey4j.verbs.internal.qp.QueuePath;
import io.mkey4j.verbs.internal.seam.PathOptions;
import io.mkey4j.verbs.internal.seam.WorkRequest;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** What libmlx5 and the driver do for a queue pair. */
@Tag("standin")
class QueuesOnStandInTest extends OnRig {
  @Test
  void ringsAndOneDoorbellPageCountAsLockedMemoryUntilTheyClose() {
    KeyDomain domain = domain(PLAIN);
    long memory = untouched(MIB).address();
    rig().set("MEMLOCK", MIB);
    Registration all = domain.register(memory, MIB, RW);
    assertThatThrownBy(() -> queuePair(0))
        .isInstanceOfSatisfying(
            RdmaException.class, e -> assertThat(e.errno()).isEqualTo(LibcAbi.ENOMEM))
        .hasMessageContaining("ibv_create_cq");
    all.close();

    // A page for each of four buffers, and one for the doorbells of all.
    int rest = MIB - 5 * Libc.pageSize();
    List<QueuePair> pairs = List.of(queuePair(0), queuePair(0));
    assertThatThrownBy(() -> domain.register(memory, rest + 1, RW)).hasMessageContaining("ENOMEM");
    domain.register(memory, rest, RW).close();
    pairs.forEach(QueuePair::close);
    domain.register(memory, MIB, RW).close();
  }

  @Test
  void aConnectionsSmallReadGoesThroughItsKeyAndNotToItsIova() {
    KeyDomain domain = domain(PLAIN);
    Mapping source = random(4096);
    Mapping target = untouched(4096);
    Mapping atIova = untouched(4096);
    RemoteKey remote = domain.register(source.address(), 8, RW).remote();
    Grant local = domain.register(target.address(), 8, RW).rebased(0, 8, RW, atIova.address());
    Connection connection = closing(Connection.open(rig().pd()));
    connection.connect(connection.address());

    connection.read(1, remote, local, 0);
    connection.await(Duration.ofMinutes(1)).get(0).check();
    assertThat(target.get(0, 8)).isEqualTo(source.get(0, 8));
    assertThat(atIova.get(0, 8)).containsOnly(0);

    // An application's own queue pair, which signals every request.
    QueuePair theirs = queuePair(1);
    theirs.connect(theirs.endpoint());
    theirs.post(
        new WorkRequest(
            WorkRequest.Operation.READ,
            local.iova(),
            local.lkey(),
            remote.iova(),
            remote.rkey(),
            8),
        null,
        0);
    theirs.flush();
    List<Integer> statuses = new ArrayList<>();
    while (statuses.isEmpty()) {
      theirs.poll(statuses::add);
    }
    assertThat(atIova.get(0, 8)).isEqualTo(source.get(0, 8));
  }

  private QueuePair queuePair(int signalAll) {
    VerbsPd pd = (VerbsPd) rig().pd();
    QueuePair pair =
        new QueuePair(
            pd,
            QueuePath.of(pd, PathOptions.ANY),
            1,
            init -> {
              ByteBuffer.wrap(init)
                  .order(ByteOrder.nativeOrder())
                  .putInt(QueueAbi.INIT_SQ_SIG_ALL, signalAll);
              return Ibv.made(Ibv.ibv_create_qp(pd.ibvPd(), init), "ibv_create_qp");
            });
    closing(pair::close);
    return pair;
  }
}
