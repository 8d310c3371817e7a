package io.mkey4j.ksm.internal.device;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.mkey4j.ksm.internal.lifecycle.Janitor;
import io.mkey4j.ksm.internal.lifecycle.Node;
import java.util.HashSet;
import java.util.Set;
import java.util.concurrent.Executor;

/**
 * Repeats trials on the janitor's threads, with the domain entered. Once the domain is closed,
 * nothing more runs.
 */
final class Reruns implements Executor {
  private final Node domain;
  private final Janitor janitor;

  @GuardedBy("this")
  private final Set<Thread> running = new HashSet<>();

  Reruns(Node domain, Janitor janitor) {
    this.domain = domain;
    this.janitor = janitor;
  }

  @Override
  public void execute(Runnable work) {
    janitor.execute(() -> run(work));
  }

  /** Ends their waits for the card, so that closing the domain does not wait those out. */
  synchronized void interrupt() {
    running.forEach(Thread::interrupt);
  }

  private void run(Runnable work) {
    if (!domain.tryEnter()) {
      return;
    }
    try {
      begin();
      // A close that came before begin has interrupted nobody.
      if (domain.isOpen()) {
        work.run();
      }
    } finally {
      end();
      domain.exit();
    }
  }

  private synchronized void begin() {
    running.add(Thread.currentThread());
  }

  private synchronized void end() {
    running.remove(Thread.currentThread());
    // This thread may now be the one that deallocates the domain.
    Thread.interrupted();
  }
}
