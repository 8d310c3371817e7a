package io.mkey4j.netty.internal;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.mkey4j.ksm.BufferPool;
import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.netty.RegisteredByteBufAllocator;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.CompletionChannel;
import io.mkey4j.verbs.Connection;
import io.netty.buffer.ByteBuf;
import java.net.InetAddress;
import java.time.temporal.ChronoUnit;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.locks.ReadWriteLock;
import java.util.concurrent.locks.ReentrantReadWriteLock;

/**
 * A transport's pools and queue pairs on its domain, and the thread that sleeps for all of them.
 */
final class Card {
  final KeyDomain domain;

  /** Of buffers that peers read. */
  final RegisteredByteBufAllocator readable;

  /** Of buffers that reads fill. No peer ever has a key to them. */
  final RegisteredByteBufAllocator local;

  private final CompletionChannel completions;
  private final Map<Connection, Endpoint> endpoints = new ConcurrentHashMap<>();
  private final ReadWriteLock closing = new ReentrantReadWriteLock();
  private volatile boolean closed;

  @GuardedBy("this")
  private boolean hasThread;

  // The pools pin nothing yet, and close with the domain if this fails.
  Card(KeyDomain domain) {
    this.domain = domain;
    readable = new RegisteredByteBufAllocator(domain.pool(Access.REMOTE_READ));
    local = new RegisteredByteBufAllocator(domain.pool(Access.LOCAL_WRITE));
    completions = CompletionChannel.open(domain.protectionDomain());
  }

  /** One with its receives posted. It waits, and throws whatever refuses it. */
  Endpoint open(InetAddress near) {
    closing.readLock().lock();
    try {
      if (closed) {
        throw new IllegalStateException("the RdmaChannels are closed");
      }
      Endpoint endpoint =
          new Endpoint(
              local.pool(),
              Connection.builder(domain.protectionDomain())
                  .channel(completions)
                  .localAddress(near));
      try {
        endpoints.put(endpoint.connection, endpoint);
        startThread();
      } catch (Throwable e) {
        release(endpoint);
        throw e;
      }
      return endpoint;
    } finally {
      closing.readLock().unlock();
    }
  }

  /** It waits. The endpoint's buffer must be out of use. */
  void release(Endpoint endpoint) {
    try {
      endpoint.close();
    } finally {
      endpoints.remove(endpoint.connection);
      if (endpoints.isEmpty()) {
        completions.wakeUp();
      }
    }
  }

  /** Whether a peer of this card could be given a key to the buffer. */
  boolean has(ByteBuf buffer) {
    return buffer.isDirect()
        && buffer.alloc() instanceof RegisteredByteBufAllocator theirs
        && theirs.pool().protectionDomain().equals(domain.protectionDomain());
  }

  void close() {
    closing.writeLock().lock();
    try {
      closed = true;
    } finally {
      closing.writeLock().unlock();
    }
    try (BufferPool first = local.pool();
        BufferPool second = readable.pool();
        CompletionChannel third = completions) {
      endpoints.values().forEach(Endpoint::cutOff);
    }
  }

  private synchronized void startThread() {
    if (!hasThread) {
      Transport.newThread("mkey4j-completions", this::dispatch).start();
      hasThread = true;
    }
  }

  private synchronized boolean isThreadNeeded() {
    hasThread = !closed && !endpoints.isEmpty();
    return hasThread;
  }

  private void dispatch() {
    try {
      while (isThreadNeeded()) {
        for (Connection connection : completions.await(ChronoUnit.FOREVER.getDuration())) {
          Endpoint endpoint = endpoints.get(connection);
          if (endpoint != null) {
            endpoint.whenReady.run();
          }
        }
      }
    } catch (IllegalStateException closedMeanwhile) {
      // So is every connection.
    }
  }
}
