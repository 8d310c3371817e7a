package io.mkey4j.ksm;

/** Follows a registration. */
@FunctionalInterface
public interface ProgressListener {
  /**
   * Called on worker threads, one call at a time, with {@code doneBytes} rising to {@code
   * totalBytes} within each phase that happens. An exception fails the registration.
   */
  void onProgress(Phase phase, long doneBytes, long totalBytes);
}
