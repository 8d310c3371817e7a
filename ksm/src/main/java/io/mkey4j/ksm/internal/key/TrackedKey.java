package io.mkey4j.ksm.internal.key;

import io.mkey4j.ksm.internal.lifecycle.Janitor;
import io.mkey4j.ksm.internal.lifecycle.Node;
import io.mkey4j.ksm.internal.observe.KeyLog;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.internal.util.Iovas;
import java.util.Objects;
import org.jspecify.annotations.Nullable;

/** A range with rights, which its domain tracks until it is closed. */
public abstract class TrackedKey extends Node {
  final KeyContext context;
  final @Nullable String reason;
  private final long madeAt = System.nanoTime();
  private final long length;
  private final Access access;

  TrackedKey(KeyContext context, @Nullable String reason, long length, Access access) {
    this.context = context;
    this.reason = reason;
    this.length = length;
    this.access = access;
  }

  /** Throws unless a key with these rights has an rkey. */
  public static void checkRemote(Access access) {
    if (!access.isRemote()) {
      throw new IllegalStateException(
          "a key with " + access + " has no rkey: ask for a remote right");
    }
  }

  public abstract long iova();

  public final long length() {
    return length;
  }

  public final Access access() {
    return access;
  }

  public final String reason() {
    return Objects.toString(reason, "none");
  }

  public final KeyContext context() {
    return context;
  }

  public final long nanosSinceMade() {
    return System.nanoTime() - madeAt;
  }

  @Override
  public final Janitor janitor() {
    return context.janitor();
  }

  final String describe(String kind) {
    return "%s[reason=%s iova=%s length=%s access=%s]"
        .formatted(kind, KeyLog.field(reason), Iovas.shown(iova()), length, access);
  }
}
