package io.mkey4j.ksm;

/** Follows a registration. */
@FunctionalInterface
public interface ProgressListener {
  /**
   * Called on the domain's threads, one call at a time, with {@code doneBytes} rising to {@code
   * totalBytes} within each phase that happens. The workers go on meanwhile, but a registration
   * returns only after the last call, and an exception fails it. It may close anything.
   */
  void onProgress(Phase phase, long doneBytes, long totalBytes);
}
