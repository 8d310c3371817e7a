package io.mkey4j.gpu.internal.ipc;

import static java.util.Objects.requireNonNull;

import io.mkey4j.gpu.GpuImport;
import io.mkey4j.gpu.GpuLease;
import io.mkey4j.gpu.Vendor;
import io.mkey4j.gpu.internal.memory.Backend;
import io.mkey4j.ksm.internal.lifecycle.Node;
import io.mkey4j.ksm.internal.spi.Footprint;
import io.mkey4j.ksm.internal.spi.ForeignKeys;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.RdmaException.Reason;
import java.nio.file.Path;
import java.util.Set;
import java.util.concurrent.CopyOnWriteArraySet;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * Opens tokens for one bridge, and knows which addresses of this process are other processes'
 * memory.
 */
public final class Importer {
  // So that no bridge takes another's mapping for memory that it may export.
  private static final Set<Importer> ALL = new CopyOnWriteArraySet<>();

  /** What an import needs of its bridge. */
  public interface Owner {
    void checkOpen();

    <T extends @Nullable Object> T whileOpen(Supplier<T> work);

    Backend backend(Vendor vendor);

    IpcHandleCache handles(Vendor vendor);

    /** Throws if the memory of one of this process's own tokens has been freed. */
    void checkUnchanged(IpcToken token);

    GpuLease acquire(long pointer, long length, Access access);
  }

  private final Owner bridge;
  private final ForeignKeys keys;
  private final @Nullable Path folder;
  private final ImportTable table;
  private final ExporterWatch exporters = new ExporterWatch();

  /** Exporters are also looked for in {@code folder}, if there is one. */
  public Importer(Owner bridge, Node node, ForeignKeys keys, @Nullable Path folder) {
    this.bridge = bridge;
    this.keys = keys;
    this.folder = folder;
    this.table = new ImportTable(node, keys);
  }

  /** While it waits for the exporter it holds no lock, and has not entered the bridge. */
  public GpuImport open(IpcToken token, boolean map) {
    bridge.checkOpen();
    if (Exporter.validateOwn(token)) {
      return new Import(token, token.base() + token.offset(), null);
    }
    IpcHandleCache handles = bridge.handles(token.vendor());
    IpcHandleCache.Key key = token.key(map);
    // Segments are remapped while their export stays open, so such a token is confirmed each time.
    IpcHandleCache.Cached entry =
        token.keysOnly()
            ? null
            : bridge.<IpcHandleCache.@Nullable Cached>whileOpen(() -> handles.find(key));
    if (entry == null) {
      int device =
          key.form() == IpcHandleCache.Form.MAPPED
              ? bridge.whileOpen(() -> deviceOf(token))
              : ImportedMemory.UNMAPPED;
      entry = ask(token, key, device);
    }
    return new Import(token, mappingOf(entry).memory.base() + token.offset(), entry);
  }

  /**
   * The imported memory that holds the range; null if the range is this process's own.
   *
   * @throws IllegalArgumentException if only another bridge has imported it
   */
  public @Nullable ImportedMemory memoryAt(long address, long length) {
    ImportTable.Mapping mapping = mappingAt(address, length);
    return mapping == null ? null : mapping.memory;
  }

  /** As {@link #memoryAt}, but in any bridge. */
  public static @Nullable ImportedMemory anyMemoryAt(long address, long length) {
    for (Importer importer : ALL) {
      ImportTable.Mapping mapping = importer.table.at(address, length);
      if (mapping != null) {
        return mapping.memory;
      }
    }
    return null;
  }

  /** As {@link #memoryAt}, but its mapping, with a reference that the caller releases. */
  public @Nullable Node retainAt(long address, long length) {
    Node mapping = mappingAt(address, length);
    if (mapping != null && !mapping.tryRetain()) {
      throw notOpenHere(address);
    }
    return mapping;
  }

  private ImportTable.@Nullable Mapping mappingAt(long address, long length) {
    ImportTable.Mapping mapping = table.at(address, length);
    if (mapping == null && anyMemoryAt(address, length) != null) {
      throw notOpenHere(address);
    }
    return mapping;
  }

  private static ImportTable.Mapping mappingOf(IpcHandleCache.Cached entry) {
    return shareOf(entry).mapping();
  }

  private static ImportTable.Share shareOf(IpcHandleCache.Cached entry) {
    return (ImportTable.Share) entry.handle;
  }

  /** Stops watching exporters, once the handles have gone. */
  public void close() {
    exporters.close();
    ALL.remove(this);
  }

  private static IllegalArgumentException notOpenHere(long address) {
    return new IllegalArgumentException(
        "0x%x is imported memory that is not open in this bridge: open its token here"
            .formatted(address));
  }

  private int deviceOf(IpcToken token) {
    return bridge.backend(token.vendor()).driver().devices().stream()
        .filter(each -> each.uuid().equals(token.device()))
        .findFirst()
        .orElseThrow(
            () ->
                new RdmaException(
                    Reason.NO_SUCH_DEVICE,
                    "the token is for %s GPU %s, which this process does not see; openForKeys needs no GPU"
                        .formatted(token.vendor(), token.device())))
        .ordinal();
  }

  /** With {@code mayBeCached}, a refusal also takes the token's memory out of the cache. */
  private Confirmation confirm(IpcToken token, boolean mayBeCached) {
    try {
      return Confirmation.of(token, folder);
    } catch (RdmaException e) {
      if (mayBeCached && e.reason() == Reason.STALE_TOKEN) {
        IpcHandleCache handles = bridge.handles(token.vendor());
        handles.markStale(token.key(true));
        handles.markStale(token.key(false));
      }
      throw e;
    }
  }

  private IpcHandleCache.Cached ask(IpcToken token, IpcHandleCache.Key key, int device) {
    IpcHandleCache handles = bridge.handles(token.vendor());
    ExporterWatch.Watch watch = exporters.begin(token, () -> handles.markStale(key));
    IpcHandleCache.Cached entry = null;
    try (Confirmation confirmation = confirm(token, token.keysOnly())) {
      entry =
          bridge.whileOpen(
              () -> acquire(token, key, () -> share(token, device, confirmation, watch)));
    } finally {
      if (entry == null || !shareOf(entry).watch().equals(watch)) {
        watch.end();
      }
    }
    // The notice may have come before there was an entry to drop.
    if (shareOf(entry).watch().isGone()) {
      handles.markStale(key);
    }
    return entry;
  }

  private IpcHandleCache.Cached acquire(
      IpcToken token, IpcHandleCache.Key key, Supplier<IpcHandleCache.Handle> opener) {
    ALL.add(this);
    IpcHandleCache handles = bridge.handles(token.vendor());

    try {
      return handles.acquire(key, opener);
    } catch (RdmaException e) {
      // CUDA refuses a handle that overlaps a stale mapping, which may be idle in any bridge.
      boolean closedAny = false;
      if (e.reason() == Reason.GPU_DRIVER) {
        for (Importer importer : ALL) {
          closedAny |= importer.bridge.handles(token.vendor()).closeIdleMappings(key);
        }
      }
      if (!closedAny) {
        throw e;
      }
      return handles.acquire(key, opener);
    }
  }

  private ImportTable.Share share(
      IpcToken token, int device, Confirmation confirmation, ExporterWatch.Watch watch) {
    Backend backend = bridge.backend(token.vendor());
    Footprint footprint = confirmation.terms().footprint(token, backend);
    watch.listenOn(confirmation);
    ImportedMemory memory = ImportedMemory.open(backend, device, token, confirmation.dmabuf());
    confirmation.keepDmabuf();
    return new ImportTable.Share(
        table.add(memory, bridge.handles(token.vendor()).driverLock), watch, footprint);
  }

  private final class Import implements GpuImport {
    private final IpcToken token;
    private final long address;
    private final IpcHandleCache.@Nullable Cached entry;
    private final AtomicBoolean closed = new AtomicBoolean();

    Import(IpcToken token, long address, IpcHandleCache.@Nullable Cached entry) {
      this.token = token;
      this.address = address;
      this.entry = entry;
    }

    @Override
    public long address() {
      checkOpen();
      return address;
    }

    @Override
    public long length() {
      return token.length();
    }

    @Override
    public GpuLease acquire(Access access) {
      requireNonNull(access, "access");
      checkOpen();
      if (entry == null) {
        // The address may be another allocation's by now.
        bridge.checkUnchanged(token);
        return bridge.acquire(address, length(), access);
      }
      Node mapping = mappingOf(entry);
      if (!mapping.tryRetain()) {
        throw new IllegalStateException("the import of " + token + " is closed");
      }
      return DeviceLease.acquire(keys, address, length(), access, mapping);
    }

    @Override
    public void validate() {
      checkOpen();
      if (!Exporter.validateOwn(token)) {
        confirm(token, true).close();
      }
    }

    @Override
    public void close() {
      if (closed.compareAndSet(false, true) && entry != null) {
        entry.release();
      }
    }

    private void checkOpen() {
      bridge.checkOpen();
      if (closed.get()) {
        throw new IllegalStateException("the import of " + token + " is closed");
      }
    }
  }
}
