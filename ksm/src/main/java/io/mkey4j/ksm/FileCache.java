package io.mkey4j.ksm;

import io.mkey4j.verbs.Access;
import java.nio.file.Path;
import java.util.concurrent.CompletableFuture;

/**
 * Serves blocks of files for remote reads. Blocks share the mapping and registration of a window,
 * whose size follows how the file is used. Safe across threads. Its name is {@code files}, and the
 * key of its events is the offset in the file.
 */
public interface FileCache extends ObservableCache {
  /**
   * A {@link Access#REMOTE_READ} key to a block of the file, with the bytes that {@code read} would
   * give now. A lease that is already open may or may not show a later change.
   *
   * @param length may be 0
   * @throws IllegalArgumentException if the block is not within the file
   * @throws java.io.UncheckedIOException if the file cannot be opened
   */
  Lease acquire(Path file, long offset, long length);

  /**
   * As {@link #acquire}, on a thread of the domain: even a hit asks the file system, which may
   * wait. A lease that comes after a cancel is closed.
   */
  CompletableFuture<Lease> acquireAsync(Path file, long offset, long length);

  /**
   * Forgets a file, by the path under which it was acquired. Idle mappings are released before this
   * returns, and the others when their last lease closes. A release that the device refuses is
   * thrown, and tried again by the next call.
   */
  void invalidate(Path file);

  /** Does that for every file. */
  void flush();
}
