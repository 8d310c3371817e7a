package io.mkey4j.cli.internal.report;

import io.mkey4j.ksm.Phase;
import io.mkey4j.ksm.ProgressListener;
import java.io.PrintWriter;
import java.util.Locale;
import org.jspecify.annotations.Nullable;

/** Prints one line for each phase, which grows by a dot for every twentieth of the work. */
public final class ProgressPrinter implements ProgressListener, AutoCloseable {
  private static final int DOTS = 20;

  private final PrintWriter err;
  private @Nullable Phase current;
  private int dots;

  public ProgressPrinter(PrintWriter err) {
    this.err = err;
  }

  @Override
  public void onProgress(Phase phase, long doneBytes, long totalBytes) {
    if (phase != current) {
      close();
      current = phase;
      dots = 0;
      err.printf("  %-6s", phase.name().toLowerCase(Locale.ROOT));
    }
    for (; dots < doneBytes * DOTS / totalBytes; dots++) {
      err.print('.');
    }
    if (doneBytes == totalBytes) {
      err.print(" done");
      close();
    }
    err.flush();
  }

  /** Ends a line that is still open. */
  @Override
  public void close() {
    if (current != null) {
      err.println();
      current = null;
    }
  }
}
