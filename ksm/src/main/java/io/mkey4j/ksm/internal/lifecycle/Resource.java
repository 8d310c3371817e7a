package io.mkey4j.ksm.internal.lifecycle;

import io.mkey4j.verbs.internal.util.Teardown;
import java.util.ArrayList;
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
 * lock is held while anything is released. A close that fails leaves this closed to work and still
 * a dependent, so that closing it or its owner tries again.
 *
 * <p>A listener cannot close what is in use, since the user may be waiting for that listener.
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

  /** Frees what this holds. If it throws, the next close calls it again. */
  protected abstract void release();

  /** Told of the dependents that closing found still open. */
  protected void foundOpen(List<Resource> stillOpen) {}

  public boolean isOpen() {
    return open;
  }

  public final void checkOpen() {
    if (!open) {
      throw new IllegalStateException(this + " is closed");
    }
  }

  /** Throws if work cannot succeed, although this is open. */
  protected void checkUsable() {}

  public final synchronized void enter() {
    checkOpen();
    checkUsable();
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
  public final <T extends @Nullable Object> T whileOpen(Supplier<T> work) {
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

  /** Adds one more owner to something that others may be closing already. */
  public final void dependAlsoOn(Resource entered) {
    entered.add(this);
    synchronized (this) {
      if (open) {
        List<Resource> all = new ArrayList<>(owners);
        all.add(entered);
        owners = all;
        return;
      }
    }
    entered.remove(this);
  }

  public final synchronized int dependentCount() {
    return dependents == null ? 0 : dependents.size();
  }

  /** The open dependents, oldest first. */
  public final synchronized List<Resource> dependents() {
    return dependents == null ? List.of() : List.copyOf(dependents);
  }

  /**
   * Starts the revocations that closing will wait for, so that those of many keys share one wait.
   * The caller must go on to {@link #close}.
   */
  public void beginClose() {
    dependents().forEach(Resource::beginClose);
  }

  /** Refuses new work from now on. */
  protected final synchronized void markClosed() {
    open = false;
  }

  public void close() {
    if (Callbacks.inside() && isBusy()) {
      throw Callbacks.refusal(this);
    }
    synchronized (this) {
      open = false;
      if (closer != null) {
        waiting = true;
        Monitors.await(this, () -> closer == null || Thread.currentThread().equals(closer));
      }
      if (released || closer != null) {
        return;
      }
      closer = Thread.currentThread();
    }
    boolean done = false;
    try {
      List<Resource> stillOpen;
      synchronized (this) {
        Monitors.await(this, () -> users == 0);
        stillOpen = dependents();
      }
      releaseAfter(stillOpen);
      for (Resource owner : owners) {
        owner.remove(this);
      }
      done = true;
    } finally {
      synchronized (this) {
        released = done;
        closer = null;
        if (waiting) {
          notifyAll();
        }
      }
    }
  }

  private boolean isBusy() {
    synchronized (this) {
      if (users > 0) {
        return true;
      }
    }
    return dependents().stream().anyMatch(Resource::isBusy);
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
    teardown.run(() -> stillOpen.forEach(Resource::beginClose));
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
    if (dependents != null && dependents.remove(dependent) && dependents.isEmpty()) {
      dependents = null;
    }
  }
}
