package io.mkey4j.stress;

import io.mkey4j.ksm.BufferPool;
import io.mkey4j.ksm.Grant;
import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.ksm.Lease;
import io.mkey4j.ksm.OwnedMemory;
import io.mkey4j.ksm.PendingRegistration;
import io.mkey4j.ksm.PooledBuffer;
import io.mkey4j.ksm.Registration;
import io.mkey4j.ksm.Request;
import io.mkey4j.testkit.Mapping;
import io.mkey4j.testkit.Rig;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.MemoryKey;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.internal.os.Libc;
import io.mkey4j.verbs.internal.os.LibcAbi;
import io.mkey4j.verbs.internal.seam.Peer;
import io.mkey4j.verbs.internal.util.Teardown;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Queue;
import java.util.Random;
import java.util.concurrent.CancellationException;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.concurrent.Executor;
import java.util.concurrent.RejectedExecutionException;
import java.util.concurrent.TimeoutException;
import java.util.concurrent.atomic.LongAdder;
import java.util.concurrent.locks.LockSupport;

/** One thread of the soak. */
final class SoakUser {
  static final int SHARED_SIZE = 8 << 20;

  private static final int MOST_HELD = 10;
  private static final int PRIVATE_SIZE = 64 << 10;
  private static final Access READ = Access.REMOTE_READ;

  /** An open key over memory whose bytes do not change while it is open. */
  record Held(MemoryKey key, long address, Runnable closer) {
    void close() {
      closer.run();
    }
  }

  private final Rig rig;
  private final KeyDomain domain;
  private final Mapping shared;
  private final BufferPool pool;

  /** It has the bytes of {@link #shared}. */
  private final Path file;

  private final Queue<Held> handedOver;
  private final Map<String, LongAdder> counts;
  private final Random random;
  private final Peer peer;
  private final List<Held> held = new ArrayList<>();

  SoakUser(
      Rig rig,
      KeyDomain domain,
      Mapping shared,
      BufferPool pool,
      Path file,
      Queue<Held> handedOver,
      Map<String, LongAdder> counts,
      long seed) {
    this.rig = rig;
    this.domain = domain;
    this.shared = shared;
    this.pool = pool;
    this.file = file;
    this.handedOver = handedOver;
    this.counts = counts;
    this.random = new Random(seed);
    this.peer = rig.peer();
  }

  void run(int operations) {
    try (Mapping own = Mapping.anonymous(PRIVATE_SIZE)) {
      for (int i = 0; i < operations; i++) {
        try {
          count(step(own));
        } catch (RdmaException e) {
          // Only an injected failure is acceptable, and never a refused access.
          if (e.errno() != LibcAbi.ENOMEM
              && e.errno() != LibcAbi.EAGAIN
              && e.errno() != LibcAbi.EREMOTEIO) {
            throw e;
          }
          count("refused");
        }
        if (!held.isEmpty()) {
          check(held.get(random.nextInt(held.size())));
        }
      }
      held.forEach(Held::close);
    }
  }

  private String step(Mapping own) {
    int length = 1 + random.nextInt(1 << (8 + random.nextInt(11)));
    long address = shared.address() + random.nextInt(SHARED_SIZE - length);
    Access access = random.nextBoolean() ? READ : Access.REMOTE_READ_WRITE;
    int choice = held.size() >= MOST_HELD ? 99 : random.nextInt(100);
    if (choice < 12) {
      Registration registration = domain.register(address, length, access);
      return keep("register", new Held(registration, address, registration::close));
    } else if (choice < 42) {
      Lease lease = domain.cache().acquire(address, length, access);
      return keep("lease", new Held(lease, address, lease::close));
    } else if (choice < 56) {
      return grant();
    } else if (choice < 60) {
      domain.cache().invalidate(address, length);
      return "invalidate";
    } else if (choice < 63) {
      return cancel(Request.of(address, length, access));
    } else if (choice < 65) {
      return reuseAddresses(own);
    } else if (choice < 66) {
      return allocate(length);
    } else if (choice < 68) {
      rig.set("FAIL_ERRNO", random.nextBoolean() ? LibcAbi.ENOMEM : LibcAbi.EAGAIN);
      rig.set(random.nextBoolean() ? "FAIL_REG_MR" : "FAIL_CREATE_MKEY", 1 + random.nextInt(3));
      return "inject";
    } else if (choice < 73) {
      PooledBuffer buffer = pool.take(length);
      buffer.view().put(length - 1, (byte) length);
      return grantOn("take", new Held(buffer, buffer.address(), buffer::close));
    } else if (choice < 76) {
      Lease block = domain.files().acquire(file, address - shared.address(), length);
      if (random.nextInt(20) == 0) {
        domain.files().invalidate(file);
      }
      return grantOn("file", new Held(block, address, block::close));
    } else if (choice < 77) {
      return throwFromListener(Request.of(address, length, access));
    } else if (choice < 79) {
      return timeOut(Request.of(address, length, access));
    }
    return close();
  }

  // A lease's key is made by this first check, which an injected failure may hit. No later one may
  // fail.
  private String keep(String operation, Held key) {
    try {
      check(key);
    } catch (RdmaException refused) {
      key.close();
      throw refused;
    }
    held.add(key);
    return operation;
  }

  private String grantOn(String operation, Held lease) {
    keep(operation, lease);
    // This is left for the lease to close.
    Grant grant = ((Lease) lease.key).grant(READ);
    check(new Held(grant, lease.address, grant::close));
    return operation;
  }

  private String throwFromListener(Request request) {
    IOException checked = new IOException("from a listener");
    try {
      domain.register(
          request.progress(
              (phase, done, total) -> {
                throw Teardown.rethrow(checked);
              }));
    } catch (Exception e) {
      if (e.equals(checked)) {
        return "listener threw";
      }
      throw e;
    }
    throw new AssertionError("the listener's exception was lost");
  }

  private String timeOut(Request request) {
    Executor unhelpful =
        switch (random.nextInt(3)) {
          case 0 -> task -> {};
          case 1 -> Runnable::run;
          default ->
              task -> {
                throw new RejectedExecutionException();
              };
        };
    CompletableFuture<Registration> result =
        domain.registerAsync(request.executor(unhelpful)).result();
    LockSupport.parkNanos(random.nextInt(50_000));
    result.completeExceptionally(new TimeoutException());
    try {
      result.join().close();
      return "in time";
    } catch (CompletionException e) {
      if (e.getCause() instanceof RdmaException refused) {
        throw refused;
      }
      if (e.getCause() instanceof TimeoutException) {
        return "timed out";
      }
      throw e;
    }
  }

  private String grant() {
    for (Held parent : held) {
      if (parent.key instanceof Registration registration) {
        int offset = random.nextInt((int) registration.length());
        try (Grant grant =
            registration.grant(
                offset, 1 + random.nextInt((int) registration.length() - offset), READ)) {
          check(new Held(grant, parent.address + offset, grant::close));
          // This one is left for the registration to close.
          registration.grant(0, 1, READ);
        }
        return "grant";
      }
    }
    return close();
  }

  private String cancel(Request request) {
    PendingRegistration pending = domain.registerAsync(request);
    LockSupport.parkNanos(random.nextInt(50_000));
    boolean cancelled = pending.cancel();
    try {
      pending.result().join().close();
    } catch (CancellationException | CompletionException e) {
      if (cancelled != e instanceof CancellationException) {
        throw new AssertionError("cancel() said " + cancelled, e);
      }
      return cancelled ? "cancelled" : "refused";
    }
    if (cancelled) {
      throw new AssertionError("a cancelled registration was delivered");
    }
    return "cancel too late";
  }

  private String reuseAddresses(Mapping own) {
    own.remap();
    own.fill((byte) random.nextInt());
    try (Lease lease =
        domain.cache().acquire(own.address(), PRIVATE_SIZE, Access.REMOTE_READ_WRITE)) {
      check(new Held(lease, own.address(), lease::close));
    }
    return "remap";
  }

  private String allocate(int length) {
    try (OwnedMemory memory = domain.allocate(length, Access.REMOTE_READ_WRITE)) {
      memory.view().put(length - 1, (byte) 1);
      try (Lease lease = domain.cache().acquire(memory.address(), length, READ)) {
        check(new Held(lease, memory.address(), lease::close));
      }
    }
    return "allocate";
  }

  // Half of the keys are closed by another thread.
  private String close() {
    Held other = handedOver.poll();
    if (other != null) {
      check(other);
      other.close();
      other.close();
    }
    if (!held.isEmpty()) {
      Held mine = held.remove(random.nextInt(held.size()));
      if (random.nextBoolean()) {
        handedOver.add(mine);
      } else {
        mine.close();
      }
    }
    return "close";
  }

  private void check(Held open) {
    int length = (int) Math.min(open.key.length(), 32);
    long offset =
        random.nextBoolean()
            ? open.key.length() - length
            : random.nextLong(open.key.length() - length + 1);
    byte[] seen = peer.read(open.key.rkey(), open.key.iova() + offset, length);
    if (!ByteBuffer.wrap(seen).equals(Libc.view(open.address + offset, length))) {
      throw new AssertionError(open.key + " read other bytes at offset " + offset);
    }
    count("checked");
  }

  private void count(String what) {
    counts.computeIfAbsent(what, unused -> new LongAdder()).increment();
  }
}
