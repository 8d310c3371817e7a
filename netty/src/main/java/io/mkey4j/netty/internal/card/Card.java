package io.mkey4j.netty.internal.card;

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
import java.util.concurrent.ThreadFactory;
import java.util.concurrent.locks.ReadWriteLock;
import java.util.concurrent.locks.ReentrantReadWriteLock;

/**
 * A transport's pools and queue pairs on its domain, and the thread that sleeps for all of them.
 */
public final class Card {
  public final KeyDomain domain;

  /** Of buffers that peers read. */
  public final RegisteredByteBufAllocator readable;

  /** Of buffers that reads fill. No peer ever has a key to them. */
  public final RegisteredByteBufAllocator local;

  private final ThreadFactory threads;
  private final CompletionChannel completions;
  private final Map<Connection, Endpoint> endpoints = new ConcurrentHashMap<>();
  private final ReadWriteLock closing = new ReentrantReadWriteLock();
  private volatile boolean closed;

  @GuardedBy("this")
  private boolean hasThread;

  // The pools pin nothing yet, and close with the domain if this fails.
  public Card(KeyDomain domain, ThreadFactory threads) {
    this.threads = threads;
    this.domain = domain;
    readable =
        RegisteredByteBufAllocator.withFallback(
            domain.poolBuilder(Access.REMOTE_READ).name("channels-send").build());
    local =
        RegisteredByteBufAllocator.withFallback(
            domain.poolBuilder(Access.LOCAL_WRITE).name("channels-receive").build());
    completions = CompletionChannel.open(domain.protectionDomain());
  }

  /** One with its receives posted. It waits, and throws whatever refuses it. */
  public Endpoint open(InetAddress near) {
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
  public void release(Endpoint endpoint) {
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
  public boolean has(ByteBuf buffer) {
    return buffer.isDirect()
        && buffer.alloc() instanceof RegisteredByteBufAllocator theirs
        && !theirs.equals(local)
        && theirs.pool().protectionDomain().equals(domain.protectionDomain());
  }

  public void close() {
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
      threads.newThread(this::dispatch).start();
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
