package io.mkey4j.ksm;

import static org.assertj.core.api.Assertions.assertThat;

import com.sun.jna.NativeLibrary;
import io.mkey4j.mlx5.internal.devx.Devx;
import io.mkey4j.mlx5.internal.devx.Mlx5;
import io.mkey4j.testkit.ChildJvm;
import io.mkey4j.testkit.ProcessResult;
import io.mkey4j.verbs.internal.seam.Pd;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

@Tag("standin")
class PooledGrantsOnStandInTest extends PooledGrantsTest {
  @Override
  void failNextRequest() {
    rig().set("FAIL_UMR", 1);
  }

  @Override
  void failManyRequests() {
    rig().set("NO_UMR", 1);
  }

  @Test
  void withoutQueuePairsKeysAreCreated() {
    rig().set("NO_QUEUES", 1);
    Grant grant =
        domain(PLAIN.withStrict("ksm.grants", "pooled")).allocate(4096, RW).grant(0, 8, RW);

    assertThat(grant.explain()).contains("created by firmware", "mlx5dv_create_qp");
    assertThat(read(grant, 0, 1)).containsExactly(0);
  }

  @Test
  void aFreeKeyIsCreatedWithTheBytesThatLibmlx5Sends(@TempDir Path folder) throws IOException {
    Path log = folder.resolve("log");
    ProcessResult result = ChildJvm.of(BothWays.class).env("STANDIN_LOG", log.toString()).run();

    assertThat(result.exitCode()).as(result.stderr()).isZero();
    List<String> commands =
        Files.readAllLines(log).stream()
            .filter(line -> line.contains("create_mkey"))
            .map(line -> line.substring(line.indexOf("command_hex")))
            .toList();
    assertThat(commands.get(commands.size() - 1)).isEqualTo(commands.get(commands.size() - 2));
  }

  static final class BothWays {
    public static void main(String[] arguments) {
      Pd pd = Mlx5.open("mlx5_0", true);
      Devx.prove(pd).createFree();
      // struct mlx5dv_mkey_init_attr: the PD, the flag for an indirect key, and one entry.
      long[] attributes = {pd.ibvPd(), 1L | 1L << 32};
      assertThat(
              NativeLibrary.getInstance("libmlx5.so.1")
                  .getFunction("mlx5dv_create_mkey")
                  .invokeLong(new Object[] {attributes}))
          .isNotZero();
    }
  }
}
