package io.mkey4j.ksm;

import io.mkey4j.verbs.Access;
import java.nio.file.Path;

/**
 * Serves blocks of files for remote reads. The blocks of one file share one mapping and
 * registration, or in a file beyond {@code files.max_bytes} those of one window. Safe across
 * threads. Its name is {@code files}, and the key of its events is the offset in the file.
 */
public interface FileCache extends ObservableCache {
  /**
   * A {@link Access#REMOTE_READ} key to a block of the file as it is now. A file that was replaced,
   * appended to or truncated is mapped anew; a lease that is already open keeps the pages that it
   * has.
   *
   * @param length may be 0
   * @throws IllegalArgumentException if the block is not within the file
   * @throws java.io.UncheckedIOException if the file cannot be opened
   */
  Lease acquire(Path file, long offset, long length);

  /**
   * Forgets a file, by the path under which it was acquired. Idle mappings are released before this
   * returns, and the others when their last lease closes. Until then a deleted file keeps its disk
   * space.
   */
  void invalidate(Path file);

  /** Does that for every file. */
  void flush();
}
