package io.mkey4j.testkit;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.concurrent.TimeUnit;

/** What a finished process left. */
public record ProcessResult(int exitCode, String stdout, String stderr) {
  /** Runs a process with empty input; one that outlives {@code timeout} is killed and fails. */
  public static ProcessResult of(ProcessBuilder builder, Duration timeout) {
    try {
      // Files, unlike pipes, never fill up and block the child.
      Path out = Files.createTempFile("child", ".out");
      Path err = Files.createTempFile("child", ".err");
      try {
        builder.redirectOutput(out.toFile()).redirectError(err.toFile());
        Process process = builder.start();
        if (!finishes(process, timeout)) {
          throw new AssertionError(
              "%s did not end within %s%nstdout: %s%nstderr: %s"
                  .formatted(builder.command(), timeout, read(out), read(err)));
        }
        return new ProcessResult(process.exitValue(), read(out), read(err));
      } finally {
        Files.delete(out);
        Files.delete(err);
      }
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  private static boolean finishes(Process process, Duration timeout) throws IOException {
    try {
      process.getOutputStream().close();
      return process.waitFor(timeout.toMillis(), TimeUnit.MILLISECONDS);
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
      return false;
    } finally {
      if (process.isAlive()) {
        process.descendants().forEach(ProcessHandle::destroyForcibly);
        process.destroyForcibly();
      }
    }
  }

  private static String read(Path file) throws IOException {
    return new String(Files.readAllBytes(file), StandardCharsets.UTF_8);
  }
}
