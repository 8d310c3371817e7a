package io.mkey4j.verbs.internal.os;

import static java.util.Objects.requireNonNull;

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

/**
 * What tells one file from every other, and most of its states apart. A mapping keeps its inode
 * from being reused, and nobody can set the time of the last change. But a store through a mapping,
 * or the rest of a long write, may leave that time as it was.
 */
public record FileVersion(Object inode, long size, Instant changed) {
  private static final Duration WHOLE_SECONDS = Duration.ofSeconds(2);

  /** Throws {@link UncheckedIOException} unless the path names a regular file. */
  public static FileVersion of(Path file) {
    return of(file, file);
  }

  static FileVersion of(Path file, Path shown) {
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
    } catch (IOException | UnsupportedOperationException e) {
      throw new UncheckedIOException(
          "cannot map " + Text.oneLine(shown + ": " + e),
          e instanceof IOException cause ? cause : new IOException(e));
    }
  }

  /**
   * Whether a further change would get another time. One within the same tick of the clock can
   * replace a file's pages and leave its version as it was.
   */
  public boolean isSettled() {
    Duration step =
        changed.equals(changed.truncatedTo(ChronoUnit.SECONDS)) ? WHOLE_SECONDS : Duration.ZERO;
    return Libc.fileClock().isAfter(changed.plus(step));
  }
}
