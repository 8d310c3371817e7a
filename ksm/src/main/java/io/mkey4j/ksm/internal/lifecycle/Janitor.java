package io.mkey4j.ksm.internal.lifecycle;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.mkey4j.ksm.KeyDomain;
import java.util.List;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.Executor;
import java.util.concurrent.Future;
import java.util.concurrent.ThreadFactory;
import java.util.concurrent.TimeUnit;
import java.util.function.BooleanSupplier;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Keeps a domain's time: its deadlines, refused releases and periodic checks.
 *
 * <p>Its own thread only hands work on, so it never waits. Our work goes to one set of threads and
 * the application's code to another, and each set grows past the threads that are stalled.
 */
public final class Janitor {
  private static final Logger LOG = LoggerFactory.getLogger(KeyDomain.class);
  private static final long INTERVAL_NANOS = TimeUnit.SECONDS.toNanos(1);
  private static final int MAX_RELEASE_THREADS = 256;
  private static final int MAX_ASYNC_THREADS = 64;
  private static final int MAX_CALLBACK_THREADS = 4096;

  private final DomainThreads threads = new DomainThreads();
  private final Timer timer = new Timer(threads.named("janitor"));
  private final ElasticExecutor releases =
      new ElasticExecutor(threads.named("release"), MAX_RELEASE_THREADS, timer, true);
  private final ElasticExecutor callbacks =
      new ElasticExecutor(threads.named("callback"), MAX_CALLBACK_THREADS, timer, false);
  private final ElasticExecutor loads =
      new ElasticExecutor(threads.named("load"), MAX_ASYNC_THREADS, timer, false);
  private final ElasticExecutor keys =
      new ElasticExecutor(threads.named("key"), MAX_ASYNC_THREADS, timer, false);
  private final AsyncCalls async = new AsyncCalls(loads, keys, callbacks);
  private final Set<Counted> refused = ConcurrentHashMap.newKeySet();
  private final List<Check> checks = new CopyOnWriteArrayList<>();
  private final Check retries = new Check(INTERVAL_NANOS, this::retryAll);

  /** Something that is done at intervals for as long as it is needed. */
  public final class Check {
    private final long intervalNanos;
    private final BooleanSupplier check;

    @GuardedBy("this")
    private @Nullable Future<?> next;

    @GuardedBy("this")
    private boolean requested;

    private Check(long intervalNanos, BooleanSupplier check) {
      this.intervalNanos = intervalNanos;
      this.check = check;
    }

    /** Comes before something is kept, so it makes the check run twice more at least. */
    public synchronized void request() {
      requested = true;
      schedule();
    }

    /** For one that ends before its domain. It is not to be requested again. */
    public void end() {
      checks.remove(this);
      cancel();
    }

    private synchronized void cancel() {
      if (next != null && next.cancel(false)) {
        next = null;
      }
    }

    @GuardedBy("this")
    private void schedule() {
      try {
        next = next != null ? next : after(intervalNanos, this::run);
      } catch (OutOfMemoryError noThread) {
        // The next request tries again.
      }
    }

    private void run() {
      boolean again;
      synchronized (this) {
        again = requested;
        requested = false;
      }
      try {
        again |= check.getAsBoolean();
      } catch (Throwable e) {
        LOG.warn("a periodic check failed", e);
        again = true;
      }
      synchronized (this) {
        next = null;
        if (again || requested) {
          schedule();
        }
      }
    }
  }

  /** One that runs each second. {@code check} says whether there is still anything to check. */
  public Check check(BooleanSupplier check) {
    return check(INTERVAL_NANOS, check);
  }

  public Check check(long intervalNanos, BooleanSupplier check) {
    Check made = new Check(intervalNanos, check);
    checks.add(made);
    return made;
  }

  /** Runs work of ours after a while, unless the result is cancelled. */
  public Future<?> after(long nanos, Runnable work) {
    return timer.after(nanos, () -> releases.execute(work));
  }

  /** Runs work of ours, which may wait for the card or the kernel, but not for the application. */
  public void execute(Runnable work) {
    releases.execute(work);
  }

  /** Where the application's code runs. */
  public Executor callbacks() {
    return callbacks;
  }

  public AsyncCalls async() {
    return async;
  }

  /** Makes threads that {@link #awaitThreads} knows of. */
  public ThreadFactory threads(String job) {
    return threads.named(job);
  }

  /** Ends the checks, and from now on each thread as soon as it is idle. Work is still taken. */
  public void shutDown() {
    checks.forEach(Check::cancel);
    if (refused.stream().noneMatch(Counted::isRefused)) {
      retries.cancel();
    }
    releases.shutDown();
    callbacks.shutDown();
    loads.shutDown();
    keys.shutDown();
    timer.shutDown();
  }

  /** Waits for the threads to end, but only briefly: one may be in the application's code. */
  public void awaitThreads() {
    threads.await(INTERVAL_NANOS);
  }

  void retry(Counted thing, Throwable cause) {
    boolean first = refused.add(thing);
    retries.request();
    if (first) {
      LOG.warn("{} could not be released, which is tried again each second", thing, cause);
    }
  }

  private boolean retryAll() {
    for (Counted each : List.copyOf(refused)) {
      // A refusal that came before the removal found it still listed, and did not add it.
      if (!each.isRefused() && refused.remove(each) && each.isRefused()) {
        refused.add(each);
      }
    }
    refused.forEach(each -> releases.execute(each::startClose));
    return !refused.isEmpty();
  }
}
