package io.mkey4j.ksm;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.mkey4j.testkit.ChildJvm;
import io.mkey4j.testkit.Mapping;
import io.mkey4j.testkit.ProcessResult;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.ProtectionDomain;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.internal.os.Libc;
import io.mkey4j.verbs.internal.os.LibcAbi;
import io.mkey4j.verbs.internal.qp.QueuePeer;
import io.mkey4j.verbs.internal.seam.Pd;
import io.mkey4j.verbs.internal.seam.Peer;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** Hosts that are set up in other ways, each in a JVM of its own. */
class HostTest {
  // Changes the library folder for one process tree alone.
  private static final String WITHOUT =
      "d=/usr/lib/x86_64-linux-gnu; mount -t tmpfs none /mnt && mkdir /mnt/u /mnt/w && mount -t"
          + " overlay o -o lowerdir=$d,upperdir=/mnt/u,workdir=/mnt/w $d && (cd $d && rm -f %s) &&"
          + " exec \"$@\"";

  @Test
  void jnaThatCannotUnpackIsReportedOnEveryCall() {
    assertThat(
            output(ChildJvm.of(Program.class, "unavailable").property("jna.tmpdir", "/proc/none")))
        .contains("JNA is unavailable", "-Djna.tmpdir");
  }

  @Test
  @Tag("softroce")
  void theVersionedLibraryIsEnoughAndLibmlx5IsOptional() {
    assertThat(output(inShell(WITHOUT.formatted("libibverbs.so libmlx5.so"), "register")))
        .contains("rxe0 is not an mlx5 device");
    assertThat(output(inShell(WITHOUT.formatted("libmlx5.so*"), "register")))
        .contains("libmlx5.so.1 is unavailable");
  }

  @Test
  @Tag("softroce")
  void aMissingLibibverbsIsReportedOnEveryCall() {
    assertThat(output(inShell(WITHOUT.formatted("libibverbs.so*"), "unavailable")))
        .contains("libibverbs.so.1 is unavailable", "install rdma-core");
  }

  @Test
  @Tag("softroce")
  void aNodeThatMayNotBeOpenedIsNamed() {
    String script =
        "cp -a /dev/infiniband /run/nodes && chmod 0 /run/nodes/* && mount --bind /run/nodes"
            + " /dev/infiniband && exec setpriv --bounding-set -dac_override,-dac_read_search"
            + " \"$@\"";
    assertThat(output(inShell(script, "unavailable")))
        .contains("/dev/infiniband/uverbs0 exists, but this user may not");
  }

  @Test
  @Tag("softroce")
  void theKernelsMemlockLimitIsNamedWithItsFigures() {
    assertThat(
            output(
                ChildJvm.of(Program.class, "memlock")
                    .prefix(
                        "prlimit", "--memlock=8388608", "setpriv", "--bounding-set", "-ipc_lock")))
        .contains(
            "MEMLOCK errno 12",
            "16777216 bytes",
            "holds 4194304",
            "limit is 8388608",
            "first key read 1 byte");
  }

  @Test
  @Tag("softroce")
  void anOddTailOnHugetlbPagesUnderForkProtectionIsExplainedAndTheRemedyWorks() {
    ChildJvm child =
        inShell("echo 11 >/proc/sys/vm/nr_hugepages && exec \"$@\"", "hugetlb")
            .env("RDMAV_FORK_SAFE", "1");
    assertThat(child.run().stderr())
        .contains("not aligned to huge pages", "RDMAV_HUGEPAGES_SAFE=1");
    assertThat(output(child.env("RDMAV_HUGEPAGES_SAFE", "1"))).contains("tail read 1 byte");
  }

  @Test
  @Tag("standin")
  void aContextWithoutDevxIsFoundOutByTheTrialKey() {
    assertThat(output(ChildJvm.of(Program.class, "register").env("STANDIN_NO_DEVX", "1")))
        .contains("a trial DevX key failed", "UCTX_EN");
  }

  @Test
  @Tag("standin")
  void aBorrowedPdCarriesChunkedKeysAndIsNotFreed() {
    try (KeyDomain owner = KeyDomain.open();
        Mapping memory = Mapping.anonymous(1 << 20)) {
      ProtectionDomain borrowed = ProtectionDomain.borrow(owner.protectionDomain().ibvPd());
      assertThat(borrowed.ibvContext()).isEqualTo(owner.protectionDomain().ibvContext());
      for (int round = 0; round < 2; round++) {
        try (KeyDomain domain = KeyDomain.on(borrowed, OnRig.CHUNKED)) {
          assertThat(domain.register(memory.address(), 1 << 20, OnRig.RW).plan().strategy())
              .isEqualTo(Plan.Strategy.CHUNKED);
        }
      }
    }
  }

  private static ChildJvm inShell(String script, String scenario) {
    return ChildJvm.of(Program.class, scenario)
        .prefix("unshare", "--mount", "sh", "-c", script, "sh");
  }

  private static String output(ChildJvm child) {
    ProcessResult result = child.run();
    assertThat(result.exitCode()).as(result.stderr()).isZero();
    return result.stdout();
  }

  static final class Program {
    private static final int MIB = 1 << 20;
    private static final int MAP_HUGETLB = 0x40000;

    public static void main(String[] arguments) {
      if (arguments[0].equals("unavailable")) {
        unavailable();
        return;
      }
      try (KeyDomain domain = KeyDomain.open()) {
        switch (arguments[0]) {
          case "memlock" -> memlock(domain);
          case "hugetlb" -> hugetlb(domain);
          default -> {
            domain.register(Libc.mapAnonymous(MIB), MIB, Access.REMOTE_READ).close();
            System.out.println(KeyDomain.probe().explain());
          }
        }
      }
    }

    private static void unavailable() {
      for (int call = 0; call < 2; call++) {
        Probe probe = KeyDomain.probe();
        assertThat(probe.usable()).isFalse();
        assertThatThrownBy(KeyDomain::open)
            .isInstanceOf(RdmaException.class)
            .hasMessageContaining(probe.explain());
      }
      System.out.println(KeyDomain.probe().explain());
    }

    private static void memlock(KeyDomain domain) {
      Registration first = domain.register(Libc.mapAnonymous(4 * MIB), 4 * MIB, Access.REMOTE_READ);
      try {
        domain.register(Libc.mapAnonymous(16 * MIB), 16 * MIB, Access.REMOTE_READ);
      } catch (RdmaException e) {
        System.out.println(e.reason() + " errno " + e.errno() + ": " + e.getMessage());
      }
      readLast("first key", domain, first);
    }

    private static void hugetlb(KeyDomain domain) {
      long address =
          Libc.mmap(
              0,
              22 * MIB,
              LibcAbi.PROT_READ | LibcAbi.PROT_WRITE,
              LibcAbi.MAP_PRIVATE | LibcAbi.MAP_ANONYMOUS | MAP_HUGETLB,
              -1,
              0);
      try (KeyDomain parallel =
          KeyDomain.on(domain.protectionDomain(), OnRig.CHUNKED.with("ksm.threads", "3"))) {
        readLast("tail", parallel, parallel.register(address, 21 * MIB + 20, OnRig.RW));
      }
    }

    private static void readLast(String what, KeyDomain domain, Registration key) {
      try (Peer peer = QueuePeer.open(Pd.of(domain.protectionDomain())).orElseThrow()) {
        System.out.println(
            what
                + " read "
                + peer.read(key.rkey(), key.iova() + key.length() - 1, 1).length
                + " byte");
      }
    }
  }
}
