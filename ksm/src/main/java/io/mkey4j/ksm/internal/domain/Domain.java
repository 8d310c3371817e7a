package io.mkey4j.ksm.internal.domain;

import static java.util.Objects.requireNonNull;

import io.mkey4j.ksm.BufferPool;
import io.mkey4j.ksm.CacheStats;
import io.mkey4j.ksm.DomainStats;
import io.mkey4j.ksm.Grant;
import io.mkey4j.ksm.GrantScope;
import io.mkey4j.ksm.Holder;
import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.ksm.KeyKind;
import io.mkey4j.ksm.Lease;
import io.mkey4j.ksm.OwnedMemory;
import io.mkey4j.ksm.PendingRegistration;
import io.mkey4j.ksm.Piece;
import io.mkey4j.ksm.Registration;
import io.mkey4j.ksm.Registrations;
import io.mkey4j.ksm.Request;
import io.mkey4j.ksm.Settings;
import io.mkey4j.ksm.internal.cache.CacheOptions;
import io.mkey4j.ksm.internal.cache.Pinner;
import io.mkey4j.ksm.internal.cache.RegionCache;
import io.mkey4j.ksm.internal.cache.SendQueues;
import io.mkey4j.ksm.internal.device.Hca;
import io.mkey4j.ksm.internal.device.KeySupport;
import io.mkey4j.ksm.internal.files.MappedFiles;
import io.mkey4j.ksm.internal.key.DomainKeys;
import io.mkey4j.ksm.internal.key.ExportToken;
import io.mkey4j.ksm.internal.key.KeyContext;
import io.mkey4j.ksm.internal.key.KeySource;
import io.mkey4j.ksm.internal.key.RandomIovas;
import io.mkey4j.ksm.internal.key.RegistrationHandle;
import io.mkey4j.ksm.internal.key.TrackedRegistration;
import io.mkey4j.ksm.internal.lease.BackedLease;
import io.mkey4j.ksm.internal.lifecycle.Janitor;
import io.mkey4j.ksm.internal.lifecycle.Node;
import io.mkey4j.ksm.internal.lifecycle.Reaper;
import io.mkey4j.ksm.internal.lifecycle.Workers;
import io.mkey4j.ksm.internal.pin.FileMapper;
import io.mkey4j.ksm.internal.pin.Pages;
import io.mkey4j.ksm.internal.pin.PinnedRange;
import io.mkey4j.ksm.internal.pin.Prefault;
import io.mkey4j.ksm.internal.pin.Registrar;
import io.mkey4j.ksm.internal.pool.ArenaHost;
import io.mkey4j.ksm.internal.pool.ArenaPool;
import io.mkey4j.ksm.internal.pool.PoolBuilder;
import io.mkey4j.ksm.internal.pool.PoolOptions;
import io.mkey4j.ksm.internal.settings.CachePolicy;
import io.mkey4j.ksm.internal.settings.CoreSettings;
import io.mkey4j.ksm.internal.settings.SettingValues;
import io.mkey4j.ksm.internal.spi.DomainAccess;
import io.mkey4j.ksm.internal.spi.ForeignKeys;
import io.mkey4j.ksm.internal.spi.MemoryKind;
import io.mkey4j.ksm.internal.spi.RegistrationSpec;
import io.mkey4j.ksm.internal.watch.MemoryWatcher;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.MemoryKey;
import io.mkey4j.verbs.ProtectionDomain;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.RemoteKey;
import io.mkey4j.verbs.internal.os.Libc;
import io.mkey4j.verbs.internal.seam.DeviceLoss;
import io.mkey4j.verbs.internal.seam.Pd;
import io.mkey4j.verbs.internal.seam.Reclaimers;
import io.mkey4j.verbs.internal.util.Teardown;
import java.nio.file.Path;
import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.Executor;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.BooleanSupplier;
import java.util.function.Consumer;
import java.util.function.Function;
import java.util.function.Supplier;
import java.util.function.UnaryOperator;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * The one implementation of {@link KeyDomain}.
 *
 * <p>It is the root {@link Node}: every call that uses the device enters it or a descendant. Calls
 * under way notice a close and stop. Its references are the shares of a {@code SharedDomain}.
 */
public final class Domain extends Node implements KeyDomain, DomainAccess, ArenaHost {
  private static final Logger LOG = LoggerFactory.getLogger(KeyDomain.class);
  private static final int KEYS_TO_LIST = 20;

  private static final boolean HAS_JMX =
      ModuleLayer.boot().findModule("java.management").isPresent();

  private final Hca hca;
  private final boolean ownsPd;
  private final KeyContext context;
  private final Janitor janitor = new Janitor();
  private final Workers workers;
  private final Registrar registrar;
  private final SendQueues sendQueues = new SendQueues();
  private final RegionCache cache;
  private final @Nullable MemoryWatcher watcher;
  private final List<RegionCache> caches = new CopyOnWriteArrayList<>();
  private final MemoryFactory memory;
  private final MappedFiles files;
  private final Janitor.Check lossCheck = janitor.check(this::checkForLoss);
  private final Janitor.Check idleCheck = janitor.check(this::checkWhileIdle);
  private final AtomicBoolean reportedOpen = new AtomicBoolean();
  private final Set<ArenaPool> pools = ConcurrentHashMap.newKeySet();
  private final Inspection inspection = new Inspection(this);
  private final SettingValues settings;

  private final DomainKeys keys;

  private final List<Domain> self = List.of(this);
  private final CompletableFuture<RdmaException> lost = new CompletableFuture<>();
  private final Runnable lossListener = this::deviceLost;

  public Domain(Pd pd, boolean ownsPd, SettingValues settings, Prefault.Kernel kernel) {
    pd.loss().check();
    checkRights(pd, settings);
    pd.choosePath(CoreSettings.path(settings));
    this.hca = new Hca(pd, settings, this, janitor);
    this.ownsPd = ownsPd;

    this.settings = settings;

    this.workers = new Workers(settings.get(CoreSettings.THREADS), janitor.threads("worker"));
    this.registrar = new Registrar(this, hca, workers, settings, kernel);
    this.context =
        new KeyContext(
            this,
            janitor,
            hca,
            registrar,
            new KeySupport(hca),
            settings.get(CoreSettings.LEAK_SITES),
            settings.get(CoreSettings.TRUST_PEERS));
    this.keys = new DomainKeys(context);
    CachePolicy policy = settings.get(CoreSettings.CACHE_POLICY);
    this.watcher = policy == CachePolicy.WATCHED ? MemoryWatcher.instance() : null;
    this.cache =
        new RegionCache(
            "host",
            this,
            janitor.callbacks(),
            pinner("cache", (address, length) -> MemoryKind.HOST),
            watcher,
            CacheOptions.from(settings, policy, true),
            sendQueues);
    caches.add(cache);
    FileMapper mapper = new FileMapper(hca);
    this.memory =
        new MemoryFactory(context, cache, mapper, settings.get(CoreSettings.FILES_IMMUTABLE));

    this.files = new MappedFiles(context, mapper, settings, idleCheck::request);
    try {
      if (watcher != null) {
        watcher.subscribe(cache);
      }
      cache.giveWayOn(pd);
      files.giveWayOn(pd);
      Reclaimers.add(hca);
      pd.loss().addListener(lossListener);
      if (HAS_JMX && settings.get(CoreSettings.JMX)) {
        DomainBean.register(this, inspection);
      }
    } catch (Throwable e) {
      startClose();
      throw e;
    }
  }

  public static Domain borrowing(Pd pd, Settings settings) {
    return new Domain(pd, false, SettingValues.of(settings), Libc::madvise);
  }

  /** Takes over the PD, even if this fails. */
  public static Domain owning(Pd pd, SettingValues settings) {
    try {
      return new Domain(pd, true, settings, Libc::madvise);
    } catch (Throwable e) {
      Teardown.undo(e, pd::close);
      throw e;
    }
  }

  static Domain of(KeyDomain domain) {
    return (Domain) DomainAccess.of(domain);
  }

  @Override
  public SettingValues settings() {
    return settings;
  }

  @Override
  public Node node() {
    return this;
  }

  @Override
  public Janitor janitor() {
    return janitor;
  }

  @Override
  public Executor callbacks() {
    return janitor.callbacks();
  }

  @Override
  public ForeignKeys foreignKeys(String name, Node owner, ForeignKeys.Resolver resolver) {
    return new DomainForeignKeys(name, this, owner, resolver);
  }

  List<RegionCache> caches() {
    return caches;
  }

  SendQueues sendQueues() {
    return sendQueues;
  }

  @Override
  public KeyContext context() {
    return context;
  }

  @Override
  public TrackedRegistration registerToo(TrackedRegistration arena, Access access) {
    lossCheck.request();
    return memory.registerToo(arena, access);
  }

  Workers workers() {
    return workers;
  }

  public Registrar registrar() {
    return registrar;
  }

  public Hca hca() {
    return hca;
  }

  @Override
  public ProtectionDomain protectionDomain() {
    checkOpen();
    return hca.pd();
  }

  @Override
  public Registration register(Request request) {
    try (OpenRequest open = new OpenRequest(request)) {
      return register(open.spec, () -> false);
    }
  }

  @Override
  public PendingRegistration registerAsync(Request request) {
    return new OpenRequest(request).startOn(this);
  }

  /**
   * Runs a registration, which is told whether it has been cancelled, on another thread. {@code
   * afterwards} follows even if it never starts.
   */
  PendingRegistration start(
      RegistrationSpec spec, Function<BooleanSupplier, Registration> work, Runnable afterwards) {
    AsyncRegistration pending = new AsyncRegistration(context, work);
    pending.whenDeallocated(afterwards);
    pending.start(workers, spec.executor());
    return pending;
  }

  public Registration register(RegistrationSpec spec, BooleanSupplier cancelled) {
    return whileOpen(
        () ->
            context.register(
                context.task(self, spec).cancelledIf(cancelled),
                spec.memoryKind().retain(),
                RegistrationHandle::new));
  }

  @Override
  public OwnedMemory allocate(long length, Access access) {
    return memory.allocate(this, length, access, "allocate", -1, 0);
  }

  @Override
  public OwnedMemory map(Path file, long offset, long length, Access access) {
    return map(file, offset, length, access, UnaryOperator.identity());
  }

  @Override
  public OwnedMemory map(
      Path file, long offset, long length, Access access, UnaryOperator<Request> options) {
    return memory.map(
        this,
        requireNonNull(file, "file"),
        offset,
        length,
        requireNonNull(access, "access"),
        requireNonNull(options, "options"));
  }

  @Override
  public BufferPool pool(Access access) {
    return poolBuilder(access).build();
  }

  @Override
  public BufferPool pool(Access local, Access grants) {
    return poolBuilder(local).grantOnly(grants).build();
  }

  @Override
  public BufferPool.Builder poolBuilder(Access access) {
    return new PoolBuilder(access, settings.get(CoreSettings.POOL_MAX_BYTES), this::newPool);
  }

  private ArenaPool newPool(PoolOptions options) {
    return adopt(
        () ->
            new ArenaPool(
                context,
                options,
                (owner, length) -> {
                  idleCheck.request();
                  return memory.allocate(
                      owner,
                      length,
                      context.beneath(options.access()),
                      "pool",
                      options.node(),
                      options.hugetlbSize());
                }),
        pool -> {
          pool.whenDeallocated(
              () -> {
                pools.remove(pool);
                Reclaimers.remove(pool);
              });
          pools.add(pool);
          Reclaimers.add(pool);
        });
  }

  @Override
  public GrantScope scope(String name, Duration timeout, int maxKeys, long maxBytes) {
    return adopt(() -> new Scope(name, timeout, maxKeys, maxBytes, context), Scope::keepDeadline);
  }

  @Override
  public MappedFiles files() {
    return files;
  }

  private <T extends Node> T adopt(Supplier<T> maker, Consumer<T> start) {
    return whileOpen(
        () -> {
          T made = maker.get();
          try {
            made.whileOpen(
                () -> {
                  made.dependOn(this);
                  start.accept(made);
                  return made;
                });
            return made;
          } catch (Throwable e) {
            Teardown.undo(e, made::close);
            throw e;
          }
        });
  }

  @Override
  public DomainStats stats() {
    Map<String, CacheStats> byName = new HashMap<>(Map.of("files", files.stats()));
    caches.forEach(each -> byName.put(each.name(), each.stats()));
    return hca.stats(
        Map.copyOf(byName), pools.stream().filter(Node::isOpen).map(ArenaPool::stats).toList());
  }

  @Override
  public String dump() {
    return inspection.dump();
  }

  @Override
  public void addHolders(Holder.Source source) {
    inspection.sources.add(requireNonNull(source, "source"));
  }

  @Override
  public void removeHolders(Holder.Source source) {
    inspection.sources.remove(requireNonNull(source, "source"));
  }

  @Override
  public Registrations registerSegments(Request request) {
    try (OpenRequest open = new OpenRequest(request)) {
      return RegistrationGroup.segments(this, open.spec, RegistrationGroup.HOST);
    }
  }

  @Override
  public Grant gather(List<Piece> pieces, Access access) {
    return gather(pieces, access, RandomIovas.like(0));
  }

  @Override
  public Grant gather(List<Piece> pieces, Access access, long iova) {
    return whileOpen(
        () ->
            keys.gather(
                List.copyOf(requireNonNull(pieces, "pieces")), iova, access, Domain::sourceOf));
  }

  private static KeySource sourceOf(MemoryKey key) {
    return key instanceof Lease lease
        ? BackedLease.of(lease).keys()
        : RegistrationHandle.behind((Registration) key);
  }

  @Override
  public Grant importKey(byte[] token) {
    return whileOpen(() -> keys.importKey(ExportToken.decode(token)));
  }

  @Override
  public RemoteKey flushKey() {
    return whileOpen(keys::flushKey);
  }

  @Override
  public Optional<String> missingCapability(KeyKind kind) {
    return whileOpen(() -> context.support().missing(kind));
  }

  @Override
  public RegionCache cache() {
    return cache;
  }

  @Override
  public boolean isLost() {
    // Once this is closed, its device may have been freed.
    if (!tryEnter()) {
      return hca.pd().loss().isKnown();
    }
    try {
      return hca.pd().loss().probe();
    } finally {
      exit();
    }
  }

  @Override
  public CompletableFuture<RdmaException> whenLost() {
    checkOpen();
    CompletableFuture<RdmaException> own =
        lost.whenCompleteAsync((loss, closed) -> {}, janitor.callbacks());
    if (isLost()) {
      deviceLost();
    }
    lossCheck.request();
    return own;
  }

  @Override
  public void enter() {
    checkOpen();
    hca.pd().loss().check();
    super.enter();
  }

  // It may run under a lock, so the application and the releases are left to other threads.
  private void deviceLost() {
    DeviceLoss loss = hca.pd().loss();
    caches.forEach(each -> each.deviceLost(loss));
    RdmaException failure = loss.failure(null);
    if (hca.isNews("lost")) {
      LOG.error("{}", failure.getMessage());
    }
    memory.borrowedArenas().forEach(arena -> janitor.execute(arena::startClose));
    lost.complete(failure);
  }

  private static void checkRights(Pd pd, SettingValues settings) {
    Optional<String> added = pd.addedRights();
    if (added.isPresent() && !settings.get(CoreSettings.TRUST_PEERS)) {
      throw new RdmaException(
          RdmaException.Reason.UNSUPPORTED,
          "a peer could write to all that is registered on %s, served files too, because %s. Load the driver without that, or set ksm.trust_peers=yes"
              .formatted(pd.deviceName(), added.get()));
    }
  }

  // A device goes without a call to us.
  private boolean checkForLoss() {
    boolean matters = lost.getNumberOfDependents() > 0 || !memory.borrowedArenas().isEmpty();
    if (matters && isLost()) {
      deviceLost();
    }
    return matters && isOpen();
  }

  // So do files, and the rest of the process grows.
  private boolean checkWhileIdle() {
    files.sweep();
    registrar.keepSlack(0);
    return isOpen() && (files.stats().regions() > 0 || !pools.isEmpty());
  }

  @Override
  public void close() {
    markClosed();
    List<Node> stillOpen = reportedOpen.getAndSet(true) ? List.of() : visibleChildren();
    if (!stillOpen.isEmpty()) {
      LOG.warn(
          "closing {} also closes the {} that were still open: {}",
          this,
          stillOpen.size(),
          stillOpen.stream().limit(KEYS_TO_LIST).toList());
    }
    super.close();
    janitor.awaitThreads();
    Reaper.endIfIdle();
    freePd();
  }

  private void freePd() {
    if (ownsPd) {
      hca.pd().close();
    }
  }

  @Override
  protected void closing() {
    lost.cancel(false);
    hca.interruptTrials();
  }

  @Override
  protected void deallocate() {
    hca.pd().loss().removeListener(lossListener);
    if (watcher != null) {
      watcher.unsubscribe(cache);
    }
    hca.close();
    try {
      freePd();
    } catch (RdmaException inUse) {
      // The janitor must not repeat this: the application may be halfway through destroying its
      // queues. Its next close does.
    }
    workers.shutDown();
    janitor.shutDown();
  }

  @Override
  public String toString() {
    return "the key domain on " + hca.name();
  }

  Pinner pinner(String reason, ForeignKeys.Resolver resolver) {
    return new Pinner() {
      @Override
      public PinnedRange pin(long address, long length, Access access) {
        RegistrationSpec spec =
            RegistrationSpec.of(address, length, access)
                .withReason(reason)
                .withMemoryKind(resolver.memoryKindOf(address, length));
        hca.pd().loss().check();
        return context.pin(Domain.this, spec, Pages.FOREIGN);
      }

      @Override
      public void release(PinnedRange pinned) {
        registrar.release(pinned);
      }

      @Override
      public KeyContext context() {
        return context;
      }
    };
  }
}
