package io.mkey4j.ksm;

import static org.assertj.core.api.Assertions.assertThat;

import io.mkey4j.verbs.internal.os.Libc;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.util.Arrays;
import java.util.Random;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** Files that are appended to, or cut and written again, while their blocks are served. */
@Tag("contract")
class GrowingFileTest extends OnRig {
  @TempDir Path folder;

  @Test
  void oldBlocksStayHitsAndTheTailCostsOnlyItsNewPages() throws IOException {
    byte[] content = bytes(4 * MIB + 200 * 500, 1);
    Path log = Files.write(folder.resolve("log"), Arrays.copyOf(content, 4 * MIB));
    FileCache files = domain(PLAIN).files();
    assertServes(files, log, content, 0, 64 * KIB);

    for (int end = 4 * MIB; end < content.length; end += 500) {
      Files.write(log, Arrays.copyOfRange(content, end, end + 500), StandardOpenOption.APPEND);
      assertServes(files, log, content, end, 500);
      long misses = files.stats().misses();
      assertServes(files, log, content, 1000, 4 * KIB);
      assertThat(files.stats().misses()).isEqualTo(misses);
    }

    // Where pages are copied, a copy of the last one is stale after each append.
    assertThat(files.stats().misses()).isLessThanOrEqualTo(files.stats().stale() + 27);
    assertThat(files.stats().bytes()).isLessThan(64 * KIB + 2 * (100_000 + 2L * Libc.pageSize()));
  }

  @Test
  void aKeyThatBringsNewPagesIntoAnOldWindowDoesNotMakeItLookFresh() throws IOException {
    Path file = Files.write(folder.resolve("log"), bytes(64 * KIB, 1));
    byte[] rewritten = bytes(64 * KIB, 2);
    FileCache files = domain(PLAIN.withStrict("mlx5.devx", "no")).files();

    try (Lease old = files.acquire(file, 0, 64 * KIB)) {
      Files.write(file, rewritten);
      old.remote();
    }

    assertServes(files, file, rewritten, 0, 64 * KIB);
    assertThat(files.stats().stale()).as("the window whose lkey has the old pages").isEqualTo(1);
  }

  private void assertServes(FileCache files, Path file, byte[] content, int offset, int length) {
    try (Lease block = files.acquire(file, offset, length)) {
      assertThat(read(block, 0, length))
          .isEqualTo(Arrays.copyOfRange(content, offset, offset + length));
    }
  }

  private static byte[] bytes(int length, int seed) {
    byte[] bytes = new byte[length];
    new Random(seed).nextBytes(bytes);
    return bytes;
  }
}
