package io.mkey4j.ksm.internal.lifecycle;

import static java.util.Objects.requireNonNull;

import io.mkey4j.verbs.internal.util.Teardown;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Set;
import java.util.concurrent.ThreadLocalRandom;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * Something native that others may depend on.
 *
 * <p>Work on a resource runs between {@link #enter} and {@link #exit}. Closing refuses new work,
 * waits for what is under way, closes the dependents, newest first, and only then releases. A
 * second closer waits for the first, so whoever returns from {@link #close} may free the memory. No
 * lock is held while anything is released.
 */
public abstract class Resource {
  // The JVM takes a slow path for an object's first identity hash, and every key needs one.
  private final int hash = ThreadLocalRandom.current().nextInt();
  private volatile boolean open = true;
  private boolean released;
  private boolean waiting;
  private int users;
  private @Nullable Thread closer;
  private @Nullable Set<Resource> dependents;
  private List<? extends Resource> owners = List.of();

  /** Frees what this holds. Called once. */
  protected abstract void release();

  /** Told of the dependents that closing found still open. */
  protected void foundOpen(List<Resource> stillOpen) {}

  public final boolean isOpen() {
    return open;
  }

  public final void checkOpen() {
    if (!open) {
      throw new IllegalStateException(this + " is closed");
    }
  }

  public final synchronized void enter() {
    checkOpen();
    users++;
  }

  public final synchronized boolean tryEnter() {
    users += open ? 1 : 0;
    return open;
  }

  public final synchronized void exit() {
    if (--users == 0 && !open) {
      notifyAll();
    }
  }

  /** Runs work that this must outlast. */
  public final <T> T whileOpen(Supplier<T> work) {
    enter();
    try {
      return work.get();
    } finally {
      exit();
    }
  }

  /** Makes this close with, and before, any of {@code entered}. */
  public final void dependOn(List<? extends Resource> entered) {
    owners = entered;
    for (Resource owner : entered) {
      owner.add(this);
    }
  }

  /** The open dependents, oldest first. */
  public final synchronized List<Resource> dependents() {
    return dependents == null ? List.of() : List.copyOf(dependents);
  }

  public void close() {
    List<Resource> stillOpen;
    synchronized (this) {
      if (!open) {
        waiting = true;
        Monitors.await(this, () -> released || Thread.currentThread().equals(closer));
        return;
      }
      open = false;
      closer = Thread.currentThread();
      Monitors.await(this, () -> users == 0);
      stillOpen = dependents();
    }
    try {
      releaseAfter(stillOpen);
    } finally {
      for (Resource owner : owners) {
        owner.remove(this);
      }
      synchronized (this) {
        released = true;
        if (waiting) {
          notifyAll();
        }
      }
    }
  }

  @Override
  public final boolean equals(@Nullable Object other) {
    return this == other;
  }

  @Override
  public final int hashCode() {
    return hash;
  }

  private void releaseAfter(List<Resource> stillOpen) {
    if (stillOpen.isEmpty()) {
      release();
      return;
    }
    Teardown teardown = new Teardown();
    teardown.run(() -> foundOpen(stillOpen));
    for (int i = stillOpen.size() - 1; i >= 0; i--) {
      teardown.run(stillOpen.get(i)::close);
    }
    teardown.run(this::release);
    teardown.finish();
  }

  private synchronized void add(Resource dependent) {
    if (dependents == null) {
      dependents = new LinkedHashSet<>();
    }
    dependents.add(dependent);
  }

  private synchronized void remove(Resource dependent) {
    requireNonNull(dependents).remove(dependent);
  }
}
