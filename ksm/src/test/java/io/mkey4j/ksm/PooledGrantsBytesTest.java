package io.mkey4j.ksm;

import static org.assertj.core.api.Assertions.assertThat;

import com.sun.jna.Memory;
import com.sun.jna.Pointer;
import io.mkey4j.mlx5.internal.command.KeyLayout;
import io.mkey4j.mlx5.internal.devx.Devx;
import io.mkey4j.mlx5.internal.devx.Mlx5;
import io.mkey4j.mlx5.internal.umr.UmrPoster;
import io.mkey4j.mlx5.internal.umr.UmrRequest;
import io.mkey4j.testkit.ChildJvm;
import io.mkey4j.testkit.Mapping;
import io.mkey4j.testkit.ProcessResult;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.internal.ffi.InC;
import io.mkey4j.verbs.internal.ffi.Structs;
import io.mkey4j.verbs.internal.ibv.VerbsAbi;
import io.mkey4j.verbs.internal.ibv.VerbsPd;
import io.mkey4j.verbs.internal.qp.QueueAbi;
import io.mkey4j.verbs.internal.qp.QueuePair;
import io.mkey4j.verbs.internal.qp.QueuePath;
import io.mkey4j.verbs.internal.seam.PathOptions;
import io.mkey4j.verbs.internal.seam.Pd;
import io.mkey4j.verbs.internal.seam.QueueShape;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** Our work requests against those that libmlx5 builds, as the stand-in receives both. */
@Tag("standin")
class PooledGrantsBytesTest {
  private static final long HIGH = 0x3fed_cba9_8765_4321L;
  private static final List<Access> RIGHTS =
      List.of(Access.REMOTE_READ, Access.REMOTE_WRITE, Access.REMOTE_ATOMIC, Access.LOCAL_WRITE);

  @Test
  void onlyTheStartAddressDiffers(@TempDir Path folder) throws IOException {
    Path log = folder.resolve("log");
    ProcessResult result = ChildJvm.of(BothWays.class).env("STANDIN_LOG", log.toString()).run();

    assertThat(result.exitCode()).as(result.stderr()).isZero();
    List<String> requests =
        Files.readAllLines(log).stream()
            .filter(line -> line.contains("request_hex"))
            .map(line -> line.replaceAll(".*\"request_hex\":\"(\\w+)\".*", "$1"))
            .toList();
    int each = 1 + 2 * RIGHTS.size();
    assertThat(requests).hasSize(2 * each);
    // The first is left out: libmlx5 fences a request only if it follows another.
    for (int i = 1; i < each; i++) {
      StringBuilder expected = new StringBuilder(requests.get(i));
      if (i % 2 == 1) {
        expected.replace(2 * 80, 2 * 88, Long.toHexString(HIGH));
      }
      assertThat(requests.get(each + i)).as("request %s", i).isEqualTo(expected.toString());
    }
  }

  static final class BothWays {
    public static void main(String[] arguments) {
      Pd pd = Mlx5.open("mlx5_0", true);
      int key = Devx.prove(pd).createFree().value() | 0x5a;
      long address = Mapping.anonymous(4096).address();
      int lkey = pd.register(address, 4096, address, Access.REMOTE_ATOMIC.verbsFlags()).lkey();
      KeyLayout.Entry entry = new KeyLayout.Entry(992, lkey, address + 64);

      // The second queue pair gets the number of the first.
      QueuePair pair =
          new QueuePair(
              (VerbsPd) pd,
              QueuePath.of((VerbsPd) pd, PathOptions.ANY),
              new QueueShape(128, 0),
              null);
      pair.resetToLoopback();
      invalidate(pd, pair, key);
      for (Access access : RIGHTS) {
        bind(pd, pair, key, entry, access);
        invalidate(pd, pair, key);
      }
      pair.close();

      UmrPoster poster = UmrPoster.on(pd, Runnable::run, System::nanoTime, null);
      assertThat(poster.obstacle()).isNull();
      List<UmrRequest> ours = new ArrayList<>(List.of(new UmrRequest().invalidate(key)));
      for (Access access : RIGHTS) {
        ours.add(new UmrRequest().bind(key, entry, HIGH, access, true));
        ours.add(new UmrRequest().invalidate(key));
      }
      for (UmrRequest request : ours) {
        poster.submit(request);
        assertThat(poster.await(request)).isNull();
      }
    }

    private static void bind(Pd pd, QueuePair pair, int key, KeyLayout.Entry entry, Access access) {
      try (Memory window = new Memory(WindowAbi.MW_SIZE);
          Memory region = new Memory(WindowAbi.MR_SIZE)) {
        window.setInt(WindowAbi.MW_TYPE, WindowAbi.MW_TYPE_1);
        window.setInt(WindowAbi.MW_RKEY, key);
        region.setInt(VerbsAbi.MR_LKEY, entry.lkey());
        run(
            pd,
            pair,
            Structs.of(QueueAbi.WR_SIZE)
                .putInt(QueueAbi.WR_OPCODE, WindowAbi.WR_BIND_MW)
                .putLong(WindowAbi.WR_WINDOW, Pointer.nativeValue(window))
                .putInt(WindowAbi.WR_NEW_KEY, key)
                .putLong(WindowAbi.WR_REGION, Pointer.nativeValue(region))
                .putLong(WindowAbi.WR_ADDRESS, entry.address())
                .putLong(WindowAbi.WR_LENGTH, entry.bytes())
                .putInt(WindowAbi.WR_RIGHTS, access.verbsFlags()));
      }
    }

    private static void invalidate(Pd pd, QueuePair pair, int key) {
      run(
          pd,
          pair,
          Structs.of(QueueAbi.WR_SIZE)
              .putInt(QueueAbi.WR_OPCODE, WindowAbi.WR_LOCAL_INV)
              .putInt(WindowAbi.WR_OLD_KEY, key));
    }

    private static void run(Pd pd, QueuePair pair, ByteBuffer request) {
      request.putInt(QueueAbi.WR_SEND_FLAGS, QueueAbi.SEND_SIGNALED);
      assertThat(
              Structs.function(Structs.pointerAt(pd.ibvContext() + QueueAbi.CONTEXT_POST_SEND))
                  .invokeInt(new Object[] {pair.pointer(), Structs.bytes(request), new long[1]}))
          .isZero();
      List<Integer> statuses = new ArrayList<>();
      while (statuses.isEmpty()) {
        pair.poll(statuses::add);
      }
      assertThat(statuses).containsExactly(0);
    }
  }

  @InC.Headers("infiniband/verbs.h")
  static final class WindowAbi {
    @InC("offsetof(struct ibv_send_wr, bind_mw.mw)")
    static final int WR_WINDOW = 80;

    @InC("offsetof(struct ibv_send_wr, bind_mw.rkey)")
    static final int WR_NEW_KEY = 88;

    @InC("offsetof(struct ibv_send_wr, bind_mw.bind_info.mr)")
    static final int WR_REGION = 96;

    @InC("offsetof(struct ibv_send_wr, bind_mw.bind_info.addr)")
    static final int WR_ADDRESS = 104;

    @InC("offsetof(struct ibv_send_wr, bind_mw.bind_info.length)")
    static final int WR_LENGTH = 112;

    @InC("offsetof(struct ibv_send_wr, bind_mw.bind_info.mw_access_flags)")
    static final int WR_RIGHTS = 120;

    @InC("offsetof(struct ibv_send_wr, invalidate_rkey)")
    static final int WR_OLD_KEY = 36;

    @InC("sizeof(struct ibv_mw)")
    static final int MW_SIZE = 32;

    @InC("offsetof(struct ibv_mw, rkey)")
    static final int MW_RKEY = 16;

    @InC("offsetof(struct ibv_mw, type)")
    static final int MW_TYPE = 24;

    @InC("sizeof(struct ibv_mr)")
    static final int MR_SIZE = 48;

    @InC("IBV_MW_TYPE_1")
    static final int MW_TYPE_1 = 1;

    @InC("IBV_WR_LOCAL_INV")
    static final int WR_LOCAL_INV = 7;

    @InC("IBV_WR_BIND_MW")
    static final int WR_BIND_MW = 8;
  }
}
