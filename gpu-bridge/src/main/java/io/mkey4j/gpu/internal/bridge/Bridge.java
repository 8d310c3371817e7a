package io.mkey4j.gpu.internal.bridge;

import static java.util.Objects.requireNonNull;

import io.mkey4j.gpu.Gpu;
import io.mkey4j.gpu.GpuAllocation;
import io.mkey4j.gpu.GpuBridge;
import io.mkey4j.gpu.GpuExport;
import io.mkey4j.gpu.GpuImport;
import io.mkey4j.gpu.GpuLease;
import io.mkey4j.gpu.Vendor;
import io.mkey4j.gpu.internal.driver.Driver;
import io.mkey4j.gpu.internal.driver.Driver.Allocation;
import io.mkey4j.gpu.internal.ipc.DeviceLease;
import io.mkey4j.gpu.internal.ipc.Exporter;
import io.mkey4j.gpu.internal.ipc.ImportedMemory;
import io.mkey4j.gpu.internal.ipc.Importer;
import io.mkey4j.gpu.internal.ipc.IpcHandleCache;
import io.mkey4j.gpu.internal.ipc.IpcToken;
import io.mkey4j.gpu.internal.memory.Backend;
import io.mkey4j.gpu.internal.memory.Copy;
import io.mkey4j.gpu.internal.memory.GpuSettings;
import io.mkey4j.gpu.internal.memory.LocalMemory;
import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.ksm.Lease;
import io.mkey4j.ksm.ObservableCache;
import io.mkey4j.ksm.PendingRegistration;
import io.mkey4j.ksm.Registration;
import io.mkey4j.ksm.RegistrationCache;
import io.mkey4j.ksm.Registrations;
import io.mkey4j.ksm.Request;
import io.mkey4j.ksm.internal.lifecycle.AsyncCalls;
import io.mkey4j.ksm.internal.lifecycle.Node;
import io.mkey4j.ksm.internal.spi.DomainAccess;
import io.mkey4j.ksm.internal.spi.ForeignKeys;
import io.mkey4j.ksm.internal.spi.MemoryKind;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.RdmaException.Reason;
import io.mkey4j.verbs.internal.util.Ranges;
import io.mkey4j.verbs.internal.util.Teardown;
import java.nio.ByteBuffer;
import java.nio.ReadOnlyBufferException;
import java.nio.file.Path;
import java.util.EnumMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * The one implementation of {@link GpuBridge}.
 *
 * <p>It is a child of its domain, and its buffers, handles and keys are its descendants, so they go
 * before the sockets and the drivers. It has no lock of its own.
 */
public final class Bridge extends Node implements GpuBridge, Importer.Owner, ForeignKeys.Resolver {
  private static final Logger LOG = LoggerFactory.getLogger(GpuBridge.class);

  private record Located(Backend backend, Allocation allocation) {}

  private record Found(Gpu gpu, long address, long length, long bufferId)
      implements GpuAllocation {}

  private final Map<Vendor, Backend> backends = new EnumMap<>(Vendor.class);
  private final Map<Vendor, IpcHandleCache> handles = new EnumMap<>(Vendor.class);
  private final Path sysfs;
  private final ForeignKeys keys;
  private final AsyncCalls async;
  private final Attachments attachments;
  private final Exporter exporter;
  private final Importer importer;

  private Bridge(DomainAccess domain, Backend.Loader loader, Path sysfs) {
    this.sysfs = sysfs;
    this.async = requireNonNull(domain.node().janitor()).async();
    for (Vendor vendor : Vendor.values()) {
      backends.put(vendor, new Backend(vendor, domain.settings(), loader));
      int capacity = domain.settings().get(GpuSettings.of(vendor).ipcCacheSize());
      handles.put(vendor, new IpcHandleCache(vendor + "-ipc", capacity, this, domain.callbacks()));
    }
    keys = domain.foreignKeys("gpu", this, this);
    String socketDir = domain.settings().get(GpuSettings.SOCKET_DIR);
    Path folder = socketDir.isEmpty() ? null : Path.of(socketDir);
    attachments = new Attachments(keys, this::forget);
    exporter = new Exporter(folder);
    importer = new Importer(this, this, keys, folder);
  }

  public static GpuBridge open(DomainAccess domain) {
    return open(domain, Backend.Loader.SYSTEM, Path.of("/sys"));
  }

  static GpuBridge open(DomainAccess domain, Backend.Loader loader, Path sysfs) {
    return domain
        .node()
        .whileOpen(
            () -> {
              Bridge bridge = new Bridge(domain, loader, sysfs);
              try {
                bridge.keys.start();
                bridge.dependOn(domain.node());
                return bridge;
              } catch (Throwable e) {
                Teardown.undo(e, bridge::close);
                throw e;
              }
            });
  }

  @Override
  public List<Gpu> gpus(Vendor vendor) {
    Backend backend = backend(vendor);
    return whileOpen(
        () ->
            backend.driver().devices().stream()
                .<Gpu>map(device -> new GpuDevice(this, backend, device, sysfs))
                .toList());
  }

  @Override
  public Optional<GpuAllocation> find(long pointer) {
    return whileOpen(
        () ->
            Optional.ofNullable(locate(pointer))
                .filter(at -> at.allocation.kind() != Driver.Kind.MIGRATING)
                .map(
                    at ->
                        new Found(
                            gpus(at.backend.vendor()).get(at.allocation.device()),
                            at.allocation.base(),
                            at.allocation.size(),
                            at.allocation.bufferId())));
  }

  @Override
  public GpuLease acquire(long pointer, long length, Access access) {
    requireNonNull(access, "access");
    Lease attached = keys.tryBorrowed(pointer, length, access);
    return attached != null ? new DeviceLease(attached, null) : lookUp(pointer, length, access);
  }

  @Override
  public CompletableFuture<GpuLease> acquireAsync(long pointer, long length, Access access) {
    requireNonNull(access, "access");
    Lease attached = keys.tryBorrowed(pointer, length, access);
    return attached != null
        ? CompletableFuture.completedFuture(new DeviceLease(attached, null))
        : async.load(() -> lookUp(pointer, length, access));
  }

  @Override
  public RegistrationCache.Attachment attach(long pointer, long length, Access access) {
    return attachments.attach(Request.of(pointer, length, access).reason("gpu-attach"));
  }

  private GpuLease lookUp(long pointer, long length, Access access) {
    Ranges.checkAddress(pointer, length);
    return whileOpen(
        () -> {
          Node mapping = importer.retainAt(pointer, length);
          if (mapping == null && !attachments.contains(pointer, length)) {
            keys.dropStale(pointer, length, local(pointer, length).checked()::outdates);
          }
          return DeviceLease.acquire(keys, pointer, length, access, mapping);
        });
  }

  @Override
  public Registration register(long pointer, long length, Access access) {
    return register(Request.of(pointer, length, access));
  }

  @Override
  public Registration register(Request request) {
    return keys.register(request);
  }

  @Override
  public PendingRegistration registerAsync(Request request) {
    checkOpen();
    return keys.registerAsync(request);
  }

  @Override
  public Registrations registerSegments(Request request) {
    return keys.registerSegments(request);
  }

  @Override
  public Registrations registerOnAll(List<? extends KeyDomain> domains, Request request) {
    requireNonNull(domains, "domains");
    return keys.registerOnAll(domains, request);
  }

  @Override
  public GpuExport export(long pointer, long length) {
    return whileOpen(
        () -> {
          LocalMemory memory = exportable(pointer, length);
          return exporter.export(
              handles(memory.backend().vendor()),
              memory,
              pointer,
              length,
              attachments.contains(pointer, length));
        });
  }

  @Override
  public GpuExport exportForKeys(long pointer, long length) {
    return whileOpen(
        () -> {
          LocalMemory memory = exportable(pointer, length);
          return exporter.exportForKeys(
              handles(memory.backend().vendor()),
              memory,
              pointer,
              length,
              attachments.contains(pointer, length));
        });
  }

  private LocalMemory exportable(long pointer, long length) {
    Ranges.checkAddress(pointer, length);
    if (!(memoryKindOf(pointer, length) instanceof LocalMemory memory)) {
      throw new IllegalArgumentException(
          "0x%x is imported memory, which cannot be exported again: pass its token on"
              .formatted(pointer));
    }
    return memory;
  }

  @Override
  public GpuImport open(byte[] token) {
    return importer.open(IpcToken.decode(token), true);
  }

  @Override
  public GpuImport openForKeys(byte[] token) {
    return importer.open(IpcToken.decode(token), false);
  }

  @Override
  public void copyToGpu(long pointer, ByteBuffer source) {
    requireNonNull(source, "source");
    copy(pointer, source, true);
  }

  @Override
  public void copyToHost(ByteBuffer target, long pointer) {
    requireNonNull(target, "target");
    if (target.isReadOnly()) {
      throw new ReadOnlyBufferException();
    }
    copy(pointer, target, false);
  }

  @Override
  public void flush() {
    checkOpen();
    Teardown.all(keys.cache()::flush, () -> handles.values().forEach(IpcHandleCache::flush));
  }

  @Override
  public ObservableCache keyCache() {
    return keys.cache();
  }

  @Override
  public ObservableCache ipcCache(Vendor vendor) {
    return handles(vendor).observable();
  }

  @Override
  public void checkUnchanged(IpcToken token) {
    if (!whileOpen(() -> isUnchanged(token))) {
      throw new RdmaException(Reason.STALE_TOKEN, "the allocation of " + token + " has been freed");
    }
  }

  private boolean isUnchanged(IpcToken token) {
    try {
      List<Allocation> now = local(token.base(), token.size()).segments();
      return token.bufferId()
          == (token.keysOnly() ? Exporter.combinedId(now) : now.get(0).bufferId());
    } catch (RdmaException e) {
      if (e.reason() != Reason.BAD_ADDRESS) {
        throw e;
      }
      return false;
    }
  }

  /** Makes the keys within memory of ours close before it is freed. */
  void own(long pointer, long length, Node buffer) {
    keys.own(pointer, length, buffer);
  }

  /** Drops the cached handles of memory that may be freed next. */
  void forget(long pointer, long length) {
    handles.values().forEach(each -> exporter.forget(each, pointer, length));
  }

  @Override
  public void close() {
    int stillOpen = isOpen() ? visibleChildren().size() : 0;
    if (stillOpen > 0) {
      LOG.warn("closing {} also closes the {} that were still open", this, stillOpen);
    }
    super.close();
  }

  @Override
  protected void deallocate() {
    Teardown teardown = new Teardown();
    teardown.run(importer::close);

    teardown.run(exporter::stop);
    for (Vendor vendor : Vendor.values()) {

      teardown.run(backend(vendor)::close);
    }
    teardown.finish();
  }

  @Override
  public String toString() {
    return "the GPU bridge";
  }

  @Override
  public IpcHandleCache handles(Vendor vendor) {
    return requireNonNull(handles.get(vendor), "vendor");
  }

  @Override
  public Backend backend(Vendor vendor) {
    return requireNonNull(backends.get(vendor), "vendor");
  }

  @Override
  public @Nullable Lease acquireIfOurs(long pointer, long length, Access access) {
    Ranges.checkAddress(pointer, length);
    boolean ours =
        attachments.contains(pointer, length)
            || importer.memoryAt(pointer, length) != null
            || locate(pointer) != null;
    return ours ? acquire(pointer, length, access) : null;
  }

  @Override
  public MemoryKind memoryKindOf(long pointer, long length) {
    ImportedMemory imported = importer.memoryAt(pointer, length);
    return imported != null ? imported : local(pointer, length).checked();
  }

  private LocalMemory local(long pointer, long length) {
    Located at = locate(pointer);
    if (at == null) {
      throw new RdmaException(
          Reason.BAD_ADDRESS,
          "0x%x is not device memory of any GPU library in use here (%s); KeyDomain registers host memory"
              .formatted(
                  pointer,
                  backends.values().stream()
                      .filter(backend -> backend.openDriver() != null)
                      .map(Backend::vendor)
                      .toList()));
    }
    return LocalMemory.from(at.backend, at.allocation, pointer, length, sysfs);
  }

  private @Nullable Located locate(long pointer) {
    for (Backend backend : backends.values()) {
      Driver driver = backend.openDriver();
      Allocation allocation = driver == null ? null : driver.find(pointer);
      if (allocation != null) {
        return new Located(backend, allocation);
      }
    }
    // Last, because asking the loader is slow. Another thread may have opened a driver meanwhile.
    for (Backend backend : backends.values()) {
      Allocation allocation = backend.joinIfInProcess() ? backend.driver().find(pointer) : null;
      if (allocation != null) {
        return new Located(backend, allocation);
      }
    }
    return null;
  }

  private void copy(long pointer, ByteBuffer buffer, boolean toGpu) {
    enter();
    try {
      if (!buffer.hasRemaining()) {
        return;
      }
      Ranges.checkAddress(pointer, buffer.remaining());
      ImportedMemory imported = Importer.anyMemoryAt(pointer, buffer.remaining());
      if (imported != null && !imported.isMapped()) {
        throw new IllegalArgumentException(
            "0x%x was imported for keys alone, so no GPU here can copy it".formatted(pointer));
      }
      LocalMemory memory = local(pointer, buffer.remaining());
      new Copy(memory.backend().driver(), memory.segments().get(0).device(), toGpu)
          .run(pointer, buffer);
    } finally {
      exit();
    }
  }
}
