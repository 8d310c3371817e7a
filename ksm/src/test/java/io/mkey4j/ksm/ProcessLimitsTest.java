package io.mkey4j.ksm;

import static org.assertj.core.api.Assertions.assertThat;

import io.mkey4j.sim.SimulatedDevice;
import io.mkey4j.testkit.ChildJvm;
import io.mkey4j.testkit.ProcessResult;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.internal.os.Libc;
import io.mkey4j.verbs.internal.os.LibcAbi;
import io.mkey4j.verbs.internal.os.Mappings;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** Domains that together reach the kernel's limit on mappings, in a process of their own. */
class ProcessLimitsTest {
  @Test
  void idleFilesOfEveryDomainGiveWay(@TempDir Path folder) {
    assertPasses("files", folder);
  }

  @Test
  @Tag("standin")
  void idleWatchesOfEveryDomainGiveWay(@TempDir Path folder) {
    assertPasses("watches", folder);
  }

  private static void assertPasses(String kind, Path folder) {
    ProcessResult result = ChildJvm.of(Crowded.class, kind, folder.toString()).run();
    assertThat(result.exitCode()).as(result.stderr()).isZero();
  }

  static final class Crowded {
    public static void main(String[] arguments) throws IOException {
      // Neighbours with different protections stay apart. It leaves room for 2,000 more.
      long limit = Mappings.limit();
      for (long count = Mappings.count(); count < limit - limit / 16 - 2000; count++) {
        Libc.mmap(0, 1, (int) (count % 2), LibcAbi.MAP_PRIVATE | LibcAbi.MAP_ANONYMOUS, -1, 0);
      }
      Settings settings = Settings.defaults().withStrict("cache.policy", "watched");
      List<KeyDomain> domains =
          Stream.generate(
                  () ->
                      KeyDomain.on(SimulatedDevice.builder().build().protectionDomain(), settings))
              .limit(2)
              .toList();
      boolean files = arguments[0].equals("files");
      Path first = Files.write(Path.of(arguments[1], "first"), new byte[100]);
      // All at once, since a file that has just changed is mapped only after the clock's next tick.
      for (int i = 0; files && i < 5900; i++) {
        Files.createLink(first.resolveSibling("f" + i), first);
      }
      long memory = Libc.mapAnonymous(8192L * 6000);
      for (int i = 0; i < 6000; i++) {
        // The first domain takes all that there is. The second uses one entry again and again.
        KeyDomain domain = domains.get(i < 5900 ? 0 : 1);
        (files
                ? domain.files().acquire(i < 5900 ? first.resolveSibling("f" + i) : first, 0, 100)
                : domain
                    .cache()
                    .acquire(memory + 8192L * Math.min(i, 5900), 4096, Access.LOCAL_WRITE))
            .close();
      }
      assertThat(Mappings.count()).isLessThan(limit - limit / 16);
      assertThat((files ? domains.get(1).files() : domains.get(1).cache()).stats().misses())
          .isEqualTo(1);
    }
  }
}
