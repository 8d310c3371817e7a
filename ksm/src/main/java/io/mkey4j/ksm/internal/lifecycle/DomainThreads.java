package io.mkey4j.ksm.internal.lifecycle;

import io.mkey4j.verbs.internal.util.Threads;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ThreadFactory;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;

/** Makes a domain's threads, and knows which are still alive. */
final class DomainThreads {
  private static final AtomicInteger NUMBER = new AtomicInteger();

  private final Set<Thread> made = ConcurrentHashMap.newKeySet();

  ThreadFactory named(String job) {
    return work -> {
      Thread thread = Threads.daemon("mkey4j-" + job + "-" + NUMBER.incrementAndGet(), work);
      made.removeIf(each -> each.getState() == Thread.State.TERMINATED);
      made.add(thread);
      return thread;
    };
  }

  /** Waits for all to end. One of them does not wait, since they would wait for each other. */
  void await(long nanos) {
    long deadline = System.nanoTime() + nanos;
    try {
      while (!made.contains(Thread.currentThread())
          && made.stream().anyMatch(Thread::isAlive)
          && deadline - System.nanoTime() > 0) {
        for (Thread thread : made) {
          TimeUnit.NANOSECONDS.timedJoin(thread, deadline - System.nanoTime());
        }
      }
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
    }
  }
}
