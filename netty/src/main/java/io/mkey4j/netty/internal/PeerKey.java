package io.mkey4j.netty.internal;

import io.mkey4j.ksm.Grant;
import io.mkey4j.ksm.Lease;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.RemoteKey;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import org.jspecify.annotations.Nullable;

/**
 * An exact key through which the peer reads bytes of a write. It is made and revoked without
 * waiting.
 */
final class PeerKey {
  private final RdmaSocketChannel channel;
  private final CompletableFuture<Lease> lease;
  private final CompletableFuture<RemoteKey> remote;
  private @Nullable CompletableFuture<?> revoked;

  /** The channel advances once the key is made or refused. */
  PeerKey(RdmaSocketChannel channel, CompletableFuture<Lease> lease) {
    this.channel = channel;
    this.lease = lease;
    this.remote = lease.thenCompose(this::keyTo);
    advanceAfter(remote);
  }

  boolean isPending() {
    return !remote.isDone();
  }

  /** Null if it was refused. */
  @Nullable RemoteKey remote() {
    return remote.isCompletedExceptionally() ? null : remote.join();
  }

  /** Completes once the key is dead, and fails if that is refused. Idempotent. */
  CompletableFuture<?> revoke() {
    if (revoked == null) {
      revoked =
          lease
              .handle((held, refusal) -> Optional.ofNullable(held))
              .thenCompose(
                  held ->
                      held.map(each -> each.closeAsync(channel.loop))
                          .orElseGet(() -> CompletableFuture.completedFuture(null)));
      advanceAfter(revoked);
    }
    return revoked;
  }

  /** The same for an event loop that will run no more tasks, and so has to wait. */
  void revokeNow() {
    CompletableFuture<?> unused = lease.thenAccept(Lease::close);
  }

  // A pool with more rights would let the peer write.
  private CompletableFuture<RemoteKey> keyTo(Lease held) {
    return held.access().equals(Access.REMOTE_READ)
        ? held.remoteAsync(channel.loop)
        : held.grantAsync(Access.REMOTE_READ).thenApply(Grant::remote);
  }

  private void advanceAfter(CompletableFuture<?> step) {
    CompletableFuture<?> unused = step.whenComplete((result, failure) -> channel.advanceSoon());
  }
}
