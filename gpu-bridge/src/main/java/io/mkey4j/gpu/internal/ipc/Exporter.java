package io.mkey4j.gpu.internal.ipc;

import io.mkey4j.gpu.GpuBridge;
import io.mkey4j.gpu.GpuExport;
import io.mkey4j.gpu.internal.driver.Driver;
import io.mkey4j.gpu.internal.driver.Driver.Allocation;
import io.mkey4j.gpu.internal.driver.Driver.Dmabuf;
import io.mkey4j.gpu.internal.memory.Backend;
import io.mkey4j.ksm.internal.lifecycle.Monitors;
import io.mkey4j.ksm.internal.lifecycle.Resource;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.RdmaException.Reason;
import io.mkey4j.verbs.internal.ffi.Structs;
import io.mkey4j.verbs.internal.os.Errno;
import io.mkey4j.verbs.internal.os.Libc;
import io.mkey4j.verbs.internal.os.LibcAbi;
import io.mkey4j.verbs.internal.os.SocketAbi;
import io.mkey4j.verbs.internal.os.UnixSocket;
import io.mkey4j.verbs.internal.util.Threads;
import java.nio.ByteBuffer;
import java.security.MessageDigest;
import java.security.SecureRandom;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;
import java.util.function.BiConsumer;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * One bridge's exports, and the thread that answers for them. A request is a token. The reply is a
 * verdict (4 bytes) and the allocation's offset in its dma-buf (8), with that descriptor.
 */
public final class Exporter {
  private static final Logger LOG = LoggerFactory.getLogger(GpuBridge.class);
  private static final SecureRandom RANDOM = new SecureRandom();
  private static final Map<UUID, Exporter> IN_THIS_PROCESS = new ConcurrentHashMap<>();
  private static final Duration CLIENT_PATIENCE = Duration.ofSeconds(10);
  private static final Duration SERVER_PATIENCE = Duration.ofSeconds(2);
  private static final int REPLY_SIZE = 12;
  private static final int VALID = 0;
  private static final int NOT_ISSUED = 1;
  private static final int FREED = 2;

  private record Shared(
      Driver driver, Allocation allocation, ByteBuffer handle, @Nullable Dmabuf dmabuf)
      implements IpcHandleCache.Handle {
    @Override
    public void close() {
      if (dmabuf != null) {
        Libc.close(dmabuf.fd());
      }
    }
  }

  private final UUID endpoint = randomId();
  private final Map<UUID, Export> bySecret = new ConcurrentHashMap<>();
  private @Nullable UnixSocket socket;
  private @Nullable Thread server;
  private volatile boolean stopped;

  static boolean isInThisProcess(IpcToken token) {
    return IN_THIS_PROCESS.containsKey(token.endpoint());
  }

  /**
   * Has the token's exporter confirm it. Returns the allocation's dma-buf, which the caller owns.
   */
  static @Nullable Dmabuf ask(IpcToken token) {
    UnixSocket.Packet reply;
    try (UnixSocket socket = UnixSocket.connect(token.endpoint(), CLIENT_PATIENCE)) {
      if (!socket.peerIsThisUser()) {
        throw new RdmaException(
            Reason.PERMISSION, "the exporter of " + token + " runs as another user");
      }
      socket.send(token.encode(), UnixSocket.NO_DESCRIPTOR);
      reply = socket.receive(REPLY_SIZE, true);
    } catch (RdmaException e) {
      throw switch (e.errno()) {
        case 0 -> e;
        case LibcAbi.EAGAIN ->
            Errno.explained(
                e,
                Reason.TIMEOUT,
                "the exporter of %s did not answer in %s s"
                    .formatted(token, CLIENT_PATIENCE.toSeconds()));
        case SocketAbi.ECONNREFUSED ->
            Errno.explained(
                e,
                Reason.STALE_TOKEN,
                "the exporter of "
                    + token
                    + " has gone, or is on another host or in another network namespace");
        default ->
            Errno.explained(
                e, Reason.UNKNOWN, "cannot ask the exporter of " + token + ": " + e.getMessage());
      };
    }
    boolean carried = reply.descriptor() != UnixSocket.NO_DESCRIPTOR;
    int verdict = reply.bytes().remaining() == REPLY_SIZE ? reply.bytes().getInt() : -1;
    if (verdict != VALID && carried) {
      Libc.close(reply.descriptor());
    }
    check(token, verdict);
    return carried ? new Dmabuf(reply.descriptor(), reply.bytes().getLong()) : null;
  }

  /** Has the token's exporter confirm it, with no round trip if that is this process. */
  static void validate(IpcToken token) {
    Exporter local = IN_THIS_PROCESS.get(token.endpoint());
    if (local != null) {
      local.judge(token, (verdict, dmabuf) -> check(token, verdict));
    } else {
      Dmabuf unused = ask(token);
      if (unused != null) {
        Libc.close(unused.fd());
      }
    }
  }

  /** The caller has entered {@code bridge}. */
  public GpuExport export(
      Resource bridge,
      Backend backend,
      IpcHandleCache handles,
      Allocation allocation,
      long pointer,
      long length) {
    serve();
    IpcHandleCache.Entry entry =
        handles.acquire(
            key(allocation.base(), allocation.size(), allocation.bufferId()),
            dropStale -> {
              dropStale.run();
              Driver driver = backend.driver();
              driver.prepareForRdma(allocation);
              return new Shared(
                  driver,
                  allocation,
                  ByteBuffer.wrap(driver.exportHandle(allocation)),
                  backend.dmabufForImporters(allocation));
            });
    UUID device = backend.driver().devices().get(allocation.device()).uuid();
    Export export =
        new Export(
            entry,
            new IpcToken(
                backend.vendor(),
                device,
                endpoint,
                randomId(),
                allocation.bufferId(),
                allocation.base(),
                allocation.size(),
                ((Shared) entry.handle()).handle(),
                pointer - allocation.base(),
                length));
    bySecret.put(export.token.secret(), export);
    export.dependOn(List.of(bridge));
    return export;
  }

  public IpcHandleCache.Key key(long base, long size, long bufferId) {
    return new IpcHandleCache.Key(endpoint, base, size, bufferId);
  }

  public synchronized void stop() {
    stopped = true;
    IN_THIS_PROCESS.remove(endpoint);
    if (socket != null && server != null) {
      socket.shutDown();
      Monitors.join(server);
      socket.close();
      socket = null;
    }
  }

  private synchronized void serve() {
    if (socket == null) {
      UnixSocket listening = UnixSocket.listen(endpoint);
      socket = listening;
      try {
        server = Threads.daemon("mkey4j-gpu-exports", () -> acceptAll(listening));
        server.start();
      } catch (Throwable e) {
        socket = null;
        listening.close();
        throw e;
      }
      IN_THIS_PROCESS.put(endpoint, this);
    }
  }

  private void acceptAll(UnixSocket listening) {
    while (!stopped) {
      try (UnixSocket client = listening.accept()) {
        client.setTimeout(SERVER_PATIENCE);
        if (client.peerIsThisUser()) {
          answer(client);
        }
      } catch (RuntimeException e) {
        if (!stopped) {
          LOG.debug("a request for GPU memory failed: {}", e.getMessage());
          // With no descriptor left, accept fails at once for as long as that lasts.
          LockSupport.parkNanos(TimeUnit.MILLISECONDS.toNanos(10));
        }
      }
    }
  }

  private void answer(UnixSocket client) {
    IpcToken token =
        IpcToken.decode(Structs.bytes(client.receive(IpcToken.SIZE + 1, false).bytes()));
    judge(
        token,
        (verdict, dmabuf) ->
            client.send(
                Structs.bytes(
                    ByteBuffer.allocate(REPLY_SIZE)
                        .putInt(verdict)
                        .putLong(dmabuf == null ? 0 : dmabuf.offset())),
                dmabuf == null ? UnixSocket.NO_DESCRIPTOR : dmabuf.fd()));
  }

  /** The descriptor stays open while {@code outcome} runs. */
  private void judge(IpcToken token, BiConsumer<Integer, @Nullable Dmabuf> outcome) {
    Export export = bySecret.get(token.secret());
    if (export == null
        || !MessageDigest.isEqual(export.token.encode(), token.encode())
        || !export.tryEnter()) {
      outcome.accept(NOT_ISSUED, null);
      return;
    }
    try {
      Shared shared = (Shared) export.entry.handle();
      boolean current = shared.allocation.equals(shared.driver.find(token.base()));
      outcome.accept(current ? VALID : FREED, current ? shared.dmabuf : null);
    } finally {
      export.exit();
    }
  }

  private static void check(IpcToken token, int verdict) {
    String problem =
        switch (verdict) {
          case VALID -> null;
          case NOT_ISSUED -> "has closed that export, or never issued this token";
          case FREED -> "has freed the allocation";
          default -> "went away without an answer";
        };
    if (problem != null) {
      throw new RdmaException(Reason.STALE_TOKEN, "the exporter of " + token + " " + problem);
    }
  }

  // All 128 bits are random, unlike a random UUID's.
  private static UUID randomId() {
    return new UUID(RANDOM.nextLong(), RANDOM.nextLong());
  }

  private final class Export extends Resource implements GpuExport {
    private final IpcHandleCache.Entry entry;
    private final IpcToken token;

    Export(IpcHandleCache.Entry entry, IpcToken token) {
      this.entry = entry;
      this.token = token;
    }

    @Override
    public byte[] token() {
      checkOpen();
      return token.encode();
    }

    @Override
    protected void release() {
      bySecret.remove(token.secret());
      entry.release();
    }

    @Override
    public String toString() {
      return "the export of " + token;
    }
  }
}
