package io.mkey4j.ksm;

import static org.assertj.core.api.Assertions.assertThat;

import com.sun.nio.file.ExtendedOpenOption;
import io.mkey4j.verbs.Access;
import java.io.IOException;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** Not on Soft-RoCE, whose guest has no disk. */
class DirectIoTest extends OnRig {
  @Test
  void aDiskFillsAnAlignedBufferThatAPeerThenReads() throws IOException {
    // A temporary folder may be memory, which has no O_DIRECT.
    Path file = Files.createTempFile(Files.createDirectories(Path.of("target")), "direct", "");
    closing(() -> Files.delete(file));
    int block = (int) Files.getFileStore(file).getBlockSize();
    byte[] bytes = random(2L * block).get(0, 2 * block);
    Files.write(file, bytes);
    BufferPool pool = domain(PLAIN).pool(Access.REMOTE_READ);
    closing(pool.take(64));

    try (FileChannel disk = FileChannel.open(file, ExtendedOpenOption.DIRECT);
        PooledBuffer buffer = pool.take(bytes.length, block)) {
      assertThat(disk.read(buffer.view(), 0)).isEqualTo(bytes.length);
      assertThat(Arrays.mismatch(read(buffer, 0, bytes.length), bytes)).isEqualTo(-1);
    }
  }

  @Test
  @Tag("standin")
  void theSameWithPinnedPages() throws IOException {
    aDiskFillsAnAlignedBufferThatAPeerThenReads();
  }
}
