package io.mkey4j.gpu.internal.ipc;

import io.mkey4j.gpu.GpuExport;
import io.mkey4j.gpu.internal.driver.Driver;
import io.mkey4j.gpu.internal.driver.Driver.Allocation;
import io.mkey4j.gpu.internal.driver.Driver.Dmabuf;
import io.mkey4j.gpu.internal.memory.Backend;
import io.mkey4j.gpu.internal.memory.LocalMemory;
import io.mkey4j.ksm.internal.lifecycle.Node;
import io.mkey4j.ksm.internal.spi.Footprint;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.RdmaException.Reason;
import io.mkey4j.verbs.internal.ffi.Structs;
import io.mkey4j.verbs.internal.os.Libc;
import io.mkey4j.verbs.internal.util.Teardown;
import java.nio.ByteBuffer;
import java.nio.file.Path;
import java.security.MessageDigest;
import java.security.SecureRandom;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Consumer;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/** One bridge's exports. Its server starts with the first. */
public final class Exporter {
  private static final SecureRandom RANDOM = new SecureRandom();
  private static final Map<UUID, Exporter> IN_THIS_PROCESS = new ConcurrentHashMap<>();

  /** Importers may keep this memory idle only while it is cached here, where a free is noticed. */
  private static final class Shared implements IpcHandleCache.Handle {
    final LocalMemory memory;
    final ByteBuffer handle;
    volatile @Nullable Dmabuf dmabuf;
    private final Footprint footprint;
    private volatile boolean cached;

    /** Set once an importer has asked for it. */
    private volatile @Nullable Runnable tellImporters;

    Shared(
        LocalMemory memory,
        boolean attached,
        ByteBuffer handle,
        Supplier<@Nullable Dmabuf> export) {
      this.memory = memory;
      this.handle = handle;
      this.footprint = attached ? memory.footprint().exempt() : memory.footprint();
      this.dmabuf = export.get();
    }

    @Override
    public Footprint footprint() {
      return footprint;
    }

    @Override
    public void setCached(boolean now) {
      cached = now;
      Runnable tell = tellImporters;
      if (!now && tell != null) {
        tell.run();
      }
    }

    /** Either the terms say that it has left the cache, or {@code tell} runs when it does. */
    Reply.Terms lend(Runnable tell) {
      tellImporters = tell;
      return cached
          ? new Reply.Terms(
              memory.device().memoryBytes(),
              memory.segments().get(0).bufferId(),
              footprint.idleLimit() == Footprint.EXEMPT ? 0 : footprint.bytes())
          : Reply.Terms.UNWATCHED;
    }

    /** One that could not be had for an earlier export may be had now. */
    synchronized void retryDmabuf() {
      if (dmabuf == null) {
        dmabuf = memory.backend().dmabufForImporters(memory.segments().get(0));
      }
    }

    @Override
    public void close() {
      Dmabuf held = dmabuf;
      if (held != null) {
        Libc.close(held.fd());
      }
    }
  }

  private final @Nullable Path folder;
  private final UUID endpoint = randomId();
  private final Map<UUID, Export> bySecret = new ConcurrentHashMap<>();
  private volatile @Nullable ExportServer server;

  /** Importers are also answered in {@code folder}, if there is one. */
  public Exporter(@Nullable Path folder) {

    this.folder = folder;
  }

  /**
   * Judges one of this process's own tokens, with no round trip.
   *
   * @return false if it is another's
   */
  static boolean validateOwn(IpcToken token) {
    Exporter local = IN_THIS_PROCESS.get(token.endpoint());
    if (local != null) {
      local.judge(token, reply -> reply.check(token));
    }
    return local != null;
  }

  /** What a token of version 2 has in place of a buffer id. */
  public static long combinedId(List<Allocation> segments) {
    ByteBuffer ids = ByteBuffer.allocate(segments.size() * 2 * Long.BYTES);
    segments.forEach(segment -> ids.putLong(segment.base()).putLong(segment.bufferId()));
    return UUID.nameUUIDFromBytes(Structs.bytes(ids)).getLeastSignificantBits();
  }

  /** Shares the allocation, with its IPC handle. The caller has entered the bridge. */
  public GpuExport export(
      IpcHandleCache handles, LocalMemory memory, long pointer, long length, boolean attached) {
    Allocation allocation = memory.segments().get(0);
    if (allocation.kind() == Driver.Kind.VIRTUAL) {
      throw new RdmaException(
          Reason.UNSUPPORTED,
          "0x%x is VMM or stream-ordered pool memory, which has no IPC handle: exportForKeys shares VMM memory with importers that need only keys"
              .formatted(pointer));
    }
    if (memory.segments().size() > 1) {
      throw new IllegalArgumentException(
          "%s bytes at 0x%x span %s allocations, but an export is of one"
              .formatted(length, pointer, memory.segments().size()));
    }
    Backend backend = memory.backend();
    return export(
        handles,
        new IpcHandleCache.Key(
            endpoint,
            allocation.base(),
            allocation.size(),
            allocation.bufferId(),
            IpcHandleCache.Form.MAPPED),
        memory,
        pointer,
        length,
        () ->
            new Shared(
                memory,
                attached,
                ByteBuffer.wrap(backend.driver().exportHandle(allocation)),
                () -> backend.dmabufForImporters(allocation)));
  }

  /** Shares a dma-buf of the range alone. The caller has entered the bridge. */
  public GpuExport exportForKeys(
      IpcHandleCache handles, LocalMemory memory, long pointer, long length, boolean attached) {
    return export(
        handles,
        new IpcHandleCache.Key(
            endpoint, pointer, length, combinedId(memory.segments()), IpcHandleCache.Form.RANGE),
        memory,
        pointer,
        length,
        () ->
            new Shared(
                memory,
                attached,
                ByteBuffer.allocate(Driver.HANDLE_SIZE),
                () -> memory.export(pointer, length)));
  }

  /** Drops what is cached of memory that may be freed next. */
  public void forget(IpcHandleCache handles, long pointer, long length) {
    handles.invalidate(
        new IpcHandleCache.Key(endpoint, pointer, length, 0, IpcHandleCache.Form.RANGE));
  }

  public synchronized void stop() {
    IN_THIS_PROCESS.remove(endpoint);
    if (server != null) {
      server.stop();
      server = null;
    }
  }

  private GpuExport export(
      IpcHandleCache handles,
      IpcHandleCache.Key key,
      LocalMemory memory,
      long pointer,
      long length,
      Supplier<Shared> share) {
    serve();
    Backend backend = memory.backend();
    UUID device = memory.device().uuid();
    IpcHandleCache.Cached entry =
        handles.acquire(
            key,
            () -> {
              backend.prepare(memory.segments());
              return share.get();
            });
    Export export = null;
    try {
      Shared shared = (Shared) entry.handle;
      shared.retryDmabuf();
      export =
          new Export(
              entry,
              new IpcToken(
                  backend.vendor(),
                  device,
                  endpoint,
                  randomId(),
                  key.bufferId(),
                  key.base(),
                  key.size(),
                  shared.handle,
                  pointer - key.base(),
                  length,
                  key.form() == IpcHandleCache.Form.RANGE));
      export.whenDeallocated(entry::release);
      bySecret.put(export.token.secret(), export);
      export.dependOn(entry.node);
      return export;
    } catch (Throwable e) {
      Teardown.undo(e, export == null ? entry::release : export::close);
      throw e;
    }
  }

  private synchronized void serve() {
    if (server == null) {
      server = new ExportServer(endpoint, folder, this::judge);
      IN_THIS_PROCESS.put(endpoint, this);
    }
  }

  private void judge(IpcToken token, Consumer<Reply> outcome) {
    Export export = bySecret.get(token.secret());
    if (export == null
        || !MessageDigest.isEqual(export.token.encode(), token.encode())
        || !export.tryEnter()) {
      outcome.accept(Reply.refusal(Reply.NOT_ISSUED));
      return;
    }
    try {
      Shared shared = (Shared) export.entry.handle;
      outcome.accept(
          shared.memory.isCurrent()
              ? new Reply(Reply.VALID, shared.dmabuf, shared.lend(() -> tell(token)))
              : Reply.refusal(Reply.FREED));
    } finally {
      export.exit();
    }
  }

  private void tell(IpcToken token) {
    ExportServer running = server;
    if (running != null) {
      running.tell(Notice.about(token));
    }
  }

  // All 128 bits are random, unlike a random UUID's.
  private static UUID randomId() {
    return new UUID(RANDOM.nextLong(), RANDOM.nextLong());
  }

  private final class Export extends Node implements GpuExport {
    private final IpcHandleCache.Cached entry;
    private final IpcToken token;

    Export(IpcHandleCache.Cached entry, IpcToken token) {
      this.entry = entry;
      this.token = token;
    }

    @Override
    public byte[] token() {
      checkOpen();
      return token.encode();
    }

    @Override
    protected void deallocate() {
      bySecret.remove(token.secret());
    }

    @Override
    public String toString() {
      return "the export of " + token;
    }
  }
}
