package io.mkey4j.ksm.internal.lease;

import io.mkey4j.ksm.internal.lifecycle.Resource;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** Makes one lease close with the keys of another. */
final class DependentLease extends Resource {
  private volatile @Nullable BackedLease lease;

  void attach(BackedLease dependent, Resource keys) {
    lease = dependent;
    keys.enter();
    try {
      dependOn(List.of(keys));
    } finally {
      keys.exit();
    }
  }

  /** The lease has gone by itself, so that nothing need refer to it any more. */
  void givenBack() {
    lease = null;
    if (isOpen()) {
      close();
    }
  }

  @Override
  public void beginClose() {
    BackedLease open = lease;
    if (open != null) {
      open.beginClose();
    }
  }

  @Override
  protected void release() {
    BackedLease open = lease;
    if (open != null) {
      open.close();
    }
  }

  @Override
  public String toString() {
    return "its lease on another domain";
  }
}
