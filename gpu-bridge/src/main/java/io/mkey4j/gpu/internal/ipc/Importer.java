package io.mkey4j.gpu.internal.ipc;

import static java.util.Objects.requireNonNull;

import io.mkey4j.gpu.GpuImport;
import io.mkey4j.gpu.GpuLease;
import io.mkey4j.gpu.internal.driver.Driver;
import io.mkey4j.gpu.internal.driver.Driver.Dmabuf;
import io.mkey4j.gpu.internal.memory.Backend;
import io.mkey4j.ksm.internal.spi.ForeignKeys;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.RdmaException.Reason;
import io.mkey4j.verbs.internal.os.Libc;
import io.mkey4j.verbs.internal.util.Ranges;
import io.mkey4j.verbs.internal.util.Teardown;
import java.util.Map;
import java.util.NavigableMap;
import java.util.concurrent.atomic.AtomicBoolean;
import org.jspecify.annotations.Nullable;

/** Opens tokens, and knows which addresses of this process are other processes' memory. */
public final class Importer {
  // Of every bridge, so that none mistakes another's mapping for memory that it may export.
  private static final NavigableMap<Long, Mapped> MAPPED =
      new java.util.concurrent.ConcurrentSkipListMap<>();

  /** A mapping, and its entry once the cache has made that. */
  private static final class Mapped {
    final ImportedMemory memory;
    final Importer importer;
    volatile IpcHandleCache.@Nullable Entry entry;

    Mapped(ImportedMemory memory, Importer importer) {
      this.memory = memory;
      this.importer = importer;
    }
  }

  /** What an import needs of its bridge. */
  public interface Owner {
    void checkOpen();

    /** Throws if the allocation of one of this process's own tokens has been freed. */
    void checkUnchanged(IpcToken token);

    GpuLease acquire(long pointer, long length, Access access);
  }

  private final Owner bridge;
  private final ForeignKeys keys;

  public Importer(Owner bridge, ForeignKeys keys) {
    this.bridge = bridge;
    this.keys = keys;
  }

  /** The caller has entered the bridge. */
  public GpuImport open(Backend backend, IpcHandleCache handles, IpcToken token) {
    if (Exporter.isInThisProcess(token)) {
      Exporter.validate(token);
      return new Import(token, token.base() + token.offset(), null);
    }
    IpcHandleCache.Entry entry =
        handles.acquire(token.key(), dropStale -> map(backend, token, dropStale));
    ImportedMemory memory = (ImportedMemory) entry.handle();
    Mapped mapped = requireNonNull(MAPPED.get(memory.base()));
    if (mapped.entry == null) {
      mapped.entry = entry;
    }
    return new Import(token, memory.base() + token.offset(), entry);
  }

  /** The imported memory that holds the range; null if the range is this process's own. */
  public @Nullable ImportedMemory memoryAt(long address, long length) {
    Mapped mapped = mappedAt(address, length);
    return mapped == null ? null : mapped.memory;
  }

  /** As {@link #memoryAt}, but its entry, which the caller releases. */
  public IpcHandleCache.@Nullable Entry retainAt(long address, long length) {
    Mapped mapped = mappedAt(address, length);
    if (mapped == null) {
      return null;
    }
    IpcHandleCache.Entry entry = mapped.entry;
    if (!mapped.importer.equals(this) || entry == null || !entry.retain()) {
      throw new IllegalArgumentException(
          "0x%x is imported memory that is not open in this bridge: open its token here"
              .formatted(address));
    }
    return entry;
  }

  private static @Nullable Mapped mappedAt(long address, long length) {
    Map.Entry<Long, Mapped> below = MAPPED.floorEntry(address);
    if (below == null || address - below.getKey() >= below.getValue().memory.size()) {
      return null;
    }
    Ranges.checkPart(address - below.getKey(), length, below.getValue().memory.size());
    return below.getValue();
  }

  private ImportedMemory map(Backend backend, IpcToken token, Runnable dropStale) {
    Driver driver = backend.driver();
    Driver.Device device =
        driver.devices().stream()
            .filter(each -> each.uuid().equals(token.device()))
            .findFirst()
            .orElseThrow(
                () ->
                    new RdmaException(
                        Reason.NO_SUCH_DEVICE,
                        "the token is for %s GPU %s, which this process does not see"
                            .formatted(token.vendor(), token.device())));
    Dmabuf dmabuf = Exporter.ask(token);
    long base;
    try {
      dropStale.run();
      base = driver.openHandle(device.ordinal(), token.handleBytes(), token.size(), dmabuf);
    } catch (Throwable e) {
      if (dmabuf != null) {
        Libc.close(dmabuf.fd());
      }
      throw e;
    }
    ImportedMemory memory =
        new ImportedMemory(backend, device.ordinal(), base, token.size(), dmabuf, this::forget);
    try {
      if (MAPPED.putIfAbsent(base, new Mapped(memory, this)) != null) {
        throw new RdmaException(
            Reason.UNSUPPORTED,
            "the allocation of "
                + token
                + " is still open through another bridge or an older token: close that first");
      }
      // Keys of freed local memory may linger at this address, and hits on imports are not checked.
      keys.dropStale(base, token.size(), cached -> true);
    } catch (Throwable e) {
      Teardown.undo(e, memory::close);
      throw e;
    }
    return memory;
  }

  @SuppressWarnings("ReferenceEquality") // Only the mapping that was recorded is forgotten.
  private void forget(ImportedMemory memory) {
    MAPPED.computeIfPresent(
        memory.base(), (base, mapped) -> mapped.memory == memory ? null : mapped);
    keys.cache().invalidate(memory.base(), memory.size());
  }

  private final class Import implements GpuImport {
    private final IpcToken token;
    private final long address;
    private final IpcHandleCache.@Nullable Entry entry;
    private final AtomicBoolean closed = new AtomicBoolean();

    Import(IpcToken token, long address, IpcHandleCache.@Nullable Entry entry) {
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
      checkOpen();
      if (entry == null) {
        // The address may be another allocation's by now.
        bridge.checkUnchanged(token);
        return bridge.acquire(address, length(), access);
      }
      if (!entry.retain()) {
        throw new IllegalStateException("the import of " + token + " is closed");
      }
      return GpuCacheLease.acquire(keys, address, length(), access, entry);
    }

    @Override
    public void validate() {
      checkOpen();
      try {
        Exporter.validate(token);
      } catch (RdmaException e) {
        if (entry != null && e.reason() == Reason.STALE_TOKEN) {
          entry.markStale();
        }
        throw e;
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
