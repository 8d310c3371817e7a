package io.mkey4j.ksm.internal.domain;

import static java.util.Objects.requireNonNull;

import io.mkey4j.ksm.BufferPool;
import io.mkey4j.ksm.CacheStats;
import io.mkey4j.ksm.DomainStats;
import io.mkey4j.ksm.FileCache;
import io.mkey4j.ksm.Grant;
import io.mkey4j.ksm.GrantScope;
import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.ksm.KeyKind;
import io.mkey4j.ksm.OwnedMemory;
import io.mkey4j.ksm.PendingRegistration;
import io.mkey4j.ksm.Piece;
import io.mkey4j.ksm.Registration;
import io.mkey4j.ksm.Registrations;
import io.mkey4j.ksm.Request;
import io.mkey4j.ksm.Settings;
import io.mkey4j.ksm.internal.budget.ProcessBudget;
import io.mkey4j.ksm.internal.cache.CacheOptions;
import io.mkey4j.ksm.internal.cache.RegionCache;
import io.mkey4j.ksm.internal.cache.SendQueues;
import io.mkey4j.ksm.internal.device.Hca;
import io.mkey4j.ksm.internal.device.KeySupport;
import io.mkey4j.ksm.internal.files.MappedFiles;
import io.mkey4j.ksm.internal.key.DomainKeys;
import io.mkey4j.ksm.internal.key.ExportToken;
import io.mkey4j.ksm.internal.key.KeyContext;
import io.mkey4j.ksm.internal.key.Pinner;
import io.mkey4j.ksm.internal.key.RegistrationHandle;
import io.mkey4j.ksm.internal.key.TrackedKey;
import io.mkey4j.ksm.internal.key.TrackedRegistration;
import io.mkey4j.ksm.internal.lifecycle.Callbacks;
import io.mkey4j.ksm.internal.lifecycle.Reaper;
import io.mkey4j.ksm.internal.lifecycle.Resource;
import io.mkey4j.ksm.internal.lifecycle.Workers;
import io.mkey4j.ksm.internal.pin.FileMapper;
import io.mkey4j.ksm.internal.pin.Pages;
import io.mkey4j.ksm.internal.pin.PinnedRange;
import io.mkey4j.ksm.internal.pin.Prefault;
import io.mkey4j.ksm.internal.pin.Registrar;
import io.mkey4j.ksm.internal.pin.RegistrationTask;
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
import io.mkey4j.verbs.ProtectionDomain;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.RemoteKey;
import io.mkey4j.verbs.internal.os.Libc;
import io.mkey4j.verbs.internal.seam.DeviceLoss;
import io.mkey4j.verbs.internal.seam.Pd;
import io.mkey4j.verbs.internal.seam.Reclaimers;
import io.mkey4j.verbs.internal.util.Iovas;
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
import java.util.concurrent.RejectedExecutionException;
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
 * <p>It is the root {@link Resource}: every call that uses the device enters it, and every key
 * depends on it. Its monitor guards only that count and that set, and is never held over a native
 * call or a callback. Closing refuses new calls, waits for those under way, which notice and stop,
 * closes the keys that are left, and then releases the cache and the PD.
 *
 * <p>A progress or cache listener runs inside such a call. It may register, acquire and close keys,
 * but closing the domain would wait for itself, and is refused.
 */
public final class Domain extends Resource implements KeyDomain, DomainAccess, ArenaHost {
  private static final Logger LOG = LoggerFactory.getLogger(KeyDomain.class);
  private static final int KEYS_TO_LIST = 20;

  private final Hca hca;
  private final boolean ownsPd;
  private final KeyContext context;
  private final Workers workers;
  private final Registrar registrar;
  private final SendQueues sendQueues = new SendQueues();
  private final RegionCache cache;
  private final @Nullable MemoryWatcher watcher;
  private final List<RegionCache> caches = new CopyOnWriteArrayList<>();
  private final MemoryFactory memory;
  private final MappedFiles files;
  private final Housekeeping housekeeping;
  private final Set<ArenaPool> pools = ConcurrentHashMap.newKeySet();
  private final SettingValues settings;

  private final DomainKeys keys;
  private final Set<AsyncRegistration> undecided = ConcurrentHashMap.newKeySet();
  private final List<Domain> self = List.of(this);
  private final CompletableFuture<RdmaException> lost = new CompletableFuture<>();
  private final Runnable lossListener = this::deviceLost;

  public Domain(Pd pd, boolean ownsPd, SettingValues settings, Prefault.Kernel kernel) {
    pd.loss().check();
    checkRights(pd, settings);
    pd.choosePath(CoreSettings.path(settings));
    this.hca = new Hca(pd, settings);
    this.ownsPd = ownsPd;

    this.settings = settings;

    this.workers = new Workers(settings.get(CoreSettings.THREADS));
    this.registrar = new Registrar(hca, workers, settings, kernel);
    this.context =
        new KeyContext(
            this,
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
            pinner("cache", (address, length) -> MemoryKind.HOST),
            watcher,
            CacheOptions.from(settings, policy, true),
            sendQueues);
    caches.add(cache);
    FileMapper mapper = new FileMapper(hca);
    this.memory = new MemoryFactory(context, cache, mapper);
    this.housekeeping = new Housekeeping(this, workers, this::checkWhileIdle);
    this.files = new MappedFiles(context, mapper, settings, housekeeping::request);
    if (watcher != null) {
      watcher.subscribe(cache);
    }
    Reclaimers.add(cache.reclaimer());
    Reclaimers.add(files.reclaimer());
    Reclaimers.add(hca);
    pd.loss().addListener(lossListener);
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
  public Resource resource() {
    return this;
  }

  @Override
  public ForeignKeys foreignKeys(String name, Resource owner, ForeignKeys.Resolver resolver) {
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
    return register(RegistrationSpec.of(request), () -> false);
  }

  @Override
  public PendingRegistration registerAsync(Request request) {
    RegistrationSpec spec = RegistrationSpec.of(request);
    return start(spec, cancelled -> register(spec, cancelled));
  }

  /** Runs a registration, which is told whether it has been cancelled, on another thread. */
  PendingRegistration start(RegistrationSpec spec, Function<BooleanSupplier, Registration> work) {
    AsyncRegistration pending = new AsyncRegistration(work, undecided);
    checkOpen();
    try {
      pending.start(workers, spec.executor());
    } catch (RejectedExecutionException e) {
      checkOpen();
      throw e;
    }
    return pending;
  }

  public Registration register(RegistrationSpec spec, BooleanSupplier cancelled) {
    enter();
    try {
      return context.register(
          new RegistrationTask(this, spec, cancelled),
          self,
          outcome -> new TrackedRegistration(context, spec, outcome),
          RegistrationHandle::new);
    } finally {
      exit();
    }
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
                  pools.add((ArenaPool) owner);
                  housekeeping.request();
                  return memory.allocate(
                      owner,
                      length,
                      context.beneath(options.access()),
                      "pool",
                      options.node(),
                      options.hugetlbSize());
                }),
        pool -> {});
  }

  @Override
  public GrantScope scope(String name, Duration timeout, int maxKeys) {
    return adopt(() -> new Scope(name, timeout, maxKeys, workers, hca.counters()), Scope::start);
  }

  @Override
  public FileCache files() {
    return files;
  }

  private <T extends Resource> T adopt(Supplier<T> maker, Consumer<T> start) {
    return whileOpen(
        () -> {
          T made = maker.get();
          try {
            made.dependOn(self);
            start.accept(made);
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
        Map.copyOf(byName), pools.stream().filter(Resource::isOpen).map(ArenaPool::stats).toList());
  }

  @Override
  public String dump() {
    return Dump.of(this);
  }

  @Override
  public Registrations registerSegments(Request request) {
    return RegistrationGroup.segments(this, RegistrationSpec.of(request), RegistrationGroup.HOST);
  }

  @Override
  public Grant gather(List<Piece> pieces, Access access) {
    return gather(pieces, access, Iovas.random(0, Libc.hugePageSize()));
  }

  @Override
  public Grant gather(List<Piece> pieces, Access access, long iova) {
    return whileOpen(
        () -> keys.gather(List.copyOf(requireNonNull(pieces, "pieces")), iova, access));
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
    return hca.pd().loss().probe();
  }

  @Override
  public CompletableFuture<RdmaException> whenLost() {
    checkOpen();
    CompletableFuture<RdmaException> own = lost.copy();
    if (isLost()) {
      deviceLost();
    }
    housekeeping.request();
    return own;
  }

  @Override
  protected void checkUsable() {
    hca.pd().loss().check();
  }

  // Whoever waits may close the domain, so it must not run within the call that found the loss.
  private void deviceLost() {
    DeviceLoss loss = hca.pd().loss();
    caches.forEach(each -> each.deviceLost(loss));
    RdmaException failure = loss.failure(null);
    if (hca.isNews("lost")) {
      LOG.error("{}", failure.getMessage());
    }
    if (!workers.offer(null, () -> lost.complete(failure))) {
      housekeeping.request();
    }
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

  // Files and devices go, and the rest of the process grows, without a call to us.
  private boolean checkWhileIdle() {
    boolean awaited = lost.getNumberOfDependents() > 0;
    if (awaited && isLost()) {
      deviceLost();
    }
    files.sweep();
    pools.removeIf(pool -> !pool.isOpen());
    if (registrar.isBudgeted()) {
      ProcessBudget.MEMORY.keepSlack(0);
    }
    return awaited || files.stats().regions() > 0 || !pools.isEmpty();
  }

  @Override
  public void close() {
    Callbacks.checkOutside(this);
    try {
      super.close();
    } finally {
      hca.pd().loss().removeListener(lossListener);
      workers.shutDown();
      lost.cancel(false);
      undecided.forEach(
          pending -> pending.failIfQueued(new IllegalStateException(this + " is closed")));
      Reaper.endIfIdle();
    }
  }

  @Override
  protected void foundOpen(List<Resource> all) {
    // The application cannot close those itself.
    List<Resource> stillOpen =
        all.stream()
            .filter(
                each ->
                    !(each instanceof TrackedKey key
                        && MemoryFactory.SECOND_CARD.equals(key.reason())))
            .toList();
    if (stillOpen.isEmpty()) {
      return;
    }
    LOG.warn(
        "closing {} also closes the {} that were still open: {}",
        this,
        stillOpen.size(),
        stillOpen.stream().limit(KEYS_TO_LIST).toList());
  }

  @Override
  protected void release() {

    Teardown.all(
        cache::close,
        files::close,
        watcher == null ? () -> {} : () -> watcher.unsubscribe(cache),
        keys::close,
        hca::close,
        ownsPd ? hca.pd()::close : () -> {});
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
        return context.pin(spec, Pages.FOREIGN).pinned();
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
