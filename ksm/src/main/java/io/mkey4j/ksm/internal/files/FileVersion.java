package io.mkey4j.ksm.internal.files;

import static java.util.Objects.requireNonNull;

import io.mkey4j.verbs.internal.os.Libc;
import io.mkey4j.verbs.internal.util.Text;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.FileTime;
import java.time.Duration;
import java.time.Instant;
import java.time.temporal.ChronoUnit;
import java.util.Map;
import java.util.concurrent.locks.LockSupport;

/**
 * What tells one state of a file from every other. A mapping keeps its inode from being reused, and
 * nobody can set the time of the last change.
 */
record FileVersion(Object inode, long size, Instant changed) {
  private static final Duration LONGEST_TICK = Duration.ofMillis(20);
  private static final Duration WHOLE_SECONDS = Duration.ofSeconds(2);

  static FileVersion of(Path file) {
    try {
      Map<String, Object> stat =
          Files.readAttributes(file, "unix:fileKey,size,ctime,isRegularFile");
      if (!Boolean.TRUE.equals(stat.get("isRegularFile"))) {
        throw new IOException("not a regular file");
      }
      return new FileVersion(
          requireNonNull(stat.get("fileKey")),
          (Long) requireNonNull(stat.get("size")),
          ((FileTime) requireNonNull(stat.get("ctime"))).toInstant());
    } catch (IOException e) {
      throw new UncheckedIOException("cannot map " + Text.oneLine(file + ": " + e), e);
    }
  }

  /**
   * Waits until a further change would get another time. One within the same tick of the clock can
   * replace a file's pages and leave its version as it was.
   */
  void awaitNextTick() {
    Duration step =
        changed.equals(changed.truncatedTo(ChronoUnit.SECONDS)) ? WHOLE_SECONDS : Duration.ZERO;
    // Another host's clock may be far ahead, so the wait has a bound of its own.
    long deadline = System.nanoTime() + step.plus(LONGEST_TICK).toNanos();
    while (!Libc.fileClock().isAfter(changed.plus(step)) && System.nanoTime() - deadline < 0) {
      LockSupport.parkNanos(250_000);
    }
  }
}
