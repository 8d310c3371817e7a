package io.mkey4j.ksm.internal.device;

import static java.util.Objects.requireNonNull;

import io.mkey4j.ksm.CacheStats;
import io.mkey4j.ksm.DomainStats;
import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.ksm.PoolStats;
import io.mkey4j.ksm.internal.budget.PinTraffic;
import io.mkey4j.ksm.internal.budget.ProcessBudget;
import io.mkey4j.ksm.internal.lifecycle.Janitor;
import io.mkey4j.ksm.internal.lifecycle.Node;
import io.mkey4j.ksm.internal.observe.DomainCounters;
import io.mkey4j.ksm.internal.observe.Fallback;
import io.mkey4j.ksm.internal.observe.KeyLog;
import io.mkey4j.ksm.internal.observe.LogOnce;
import io.mkey4j.ksm.internal.observe.Waits;
import io.mkey4j.ksm.internal.settings.CoreSettings;
import io.mkey4j.ksm.internal.settings.SettingValues;
import io.mkey4j.ksm.internal.spi.MemoryKind;
import io.mkey4j.ksm.internal.spi.RegistrationSpec;
import io.mkey4j.mlx5.internal.command.Capabilities;
import io.mkey4j.mlx5.internal.command.DevxKey;
import io.mkey4j.mlx5.internal.command.ExportedObject;
import io.mkey4j.mlx5.internal.command.KeyLayout;
import io.mkey4j.mlx5.internal.devx.Devx;
import io.mkey4j.mlx5.internal.devx.Mlx5;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.internal.os.Errno;
import io.mkey4j.verbs.internal.os.Libc;
import io.mkey4j.verbs.internal.os.LibcAbi;
import io.mkey4j.verbs.internal.os.Memlock;
import io.mkey4j.verbs.internal.seam.Mr;
import io.mkey4j.verbs.internal.seam.Pd;
import io.mkey4j.verbs.internal.seam.Reclaimer;
import io.mkey4j.verbs.internal.seam.Reclaimers;
import io.mkey4j.verbs.internal.seam.Shortage;
import io.mkey4j.verbs.internal.util.Teardown;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Executor;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.locks.Lock;
import java.util.concurrent.locks.ReentrantLock;
import java.util.function.Consumer;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * An adapter as {@code ksm} uses it: every region and key is made, counted and released here.
 *
 * <p>It takes no lock to make or release, so any number of threads may be in the kernel at once;
 * only the trials, {@link ReuseGuard} and {@link KeyPool} have locks. When the device runs short,
 * it asks the process's caches to evict and tries again.
 */
public final class Hca implements Reclaimer {
  private static final Logger LOG = LoggerFactory.getLogger(KeyDomain.class);

  private static final int ROUNDS_BEFORE_GROWTH = 4;

  final Leftovers leftovers = new Leftovers();

  private final Pd pd;

  private final int numaNode;
  private final boolean showKeys;
  private final boolean writesRings;
  private final long maxBytes;
  private final boolean refusesReads;
  private final Waits waits = new Waits();
  private final DomainCounters counters = new DomainCounters(waits);
  private final LogOnce logged;
  private final KsmTrial ksmTrial;
  private final Reruns reruns;
  private final boolean relaxedOnly;
  private final Lock givingUp = new ReentrantLock();
  private final AtomicLong pinnedBytes = new AtomicLong();
  private final AtomicInteger regions = new AtomicInteger();
  private final AtomicInteger keys = new AtomicInteger();

  /** {@code domain} and its {@code janitor} serve only to repeat trials. */
  public Hca(Pd pd, SettingValues settings, Node domain, Janitor janitor) {
    this.reruns = new Reruns(domain, janitor);
    this.logged = LogOnce.about(pd);
    this.maxBytes = settings.get(CoreSettings.MAX_BYTES);
    this.showKeys = settings.get(CoreSettings.SHOW_KEYS);

    this.writesRings = settings.get(CoreSettings.DIRECT_RINGS);
    this.pd = pd;
    this.refusesReads =
        DriverQuirks.readsOutliveKeys(pd) && !settings.get(CoreSettings.TRUST_PEERS);
    this.numaNode = pd.numaNode();

    this.relaxedOnly = Mlx5.adoptOrdering(pd);
    if (relaxedOnly && isNews("relaxed only")) {
      LOG.warn(
          "the firmware of {} has only relaxed ordering, so a peer's writes may land in any order,"
              + " and the flush key is not strict",
          name());
    }
    ksmTrial = new KsmTrial(this, settings);
    ksmTrial.runIfUndecided();
    // Now, so that no send has to wait for it.
    String unused = whyRemoteChunks();
  }

  @Override
  public Pd pd() {
    return pd;
  }

  /** -1 if none is known. */
  public int numaNode() {
    return numaNode;
  }

  public String name() {
    return pd.deviceName();
  }

  /** Null without KSM. It repeats a trial that met a shortage, so ask this before the rest. */
  public @Nullable Capabilities ksm() {
    ksmTrial.runIfUndecided();
    KsmTrial.Proof proof = ksmTrial.proof();
    return proof == null ? null : proof.devx().capabilities();
  }

  /** Only with KSM. */
  public Devx devx() {
    return requireNonNull(ksmTrial.proof()).devx();
  }

  Executor reruns() {
    return reruns;
  }

  /** For a domain that has begun to close. */
  public void interruptTrials() {
    reruns.interrupt();
  }

  private ReuseGuard guard() {
    return requireNonNull(ksmTrial.proof()).guard();
  }

  public String whyNoKsm() {
    return ksmTrial.problem();
  }

  /** Null unless the device has KSM but refuses KLM lists. */
  public @Nullable String whyNoKlm() {
    KsmTrial.Proof proof = ksmTrial.proof();
    return proof == null ? null : proof.whyNoKlm();
  }

  /** Null unless firmware wants every right of a key in its children. */
  public @Nullable String whyRemoteChunks() {
    KsmTrial.Proof proof = ksmTrial.proof();
    return proof == null ? null : proof.childRights().obstacle();
  }

  /** Whether every region and key has relaxed ordering, whatever was asked. */
  public boolean relaxedOnly() {
    return relaxedOnly;
  }

  /** Null unless there is KSM, and {@code ksm.grants} is not {@code created}. */
  public @Nullable KeyPool pool() {
    KsmTrial.Proof proof = ksmTrial.proof();
    return proof == null ? null : proof.pool();
  }

  /** Throws if closing a key with these rights would not cut a peer off. */
  public void checkRevocable(Access access) {
    if (refusesReads && access.includes(Access.REMOTE_READ)) {
      throw new RdmaException(
          RdmaException.Reason.UNSUPPORTED,
          "%s gives no key with %s, because siw goes on with a peer's read after its key is closed, into the bytes of the memory's next owner. Write to the peer instead, or set ksm.trust_peers=yes"
              .formatted(name(), access));
    }
  }

  boolean writesRings() {
    return writesRings;
  }

  public boolean showsKeys() {
    return showKeys;
  }

  public Waits waits() {
    return waits;
  }

  public DomainCounters counters() {
    return counters;
  }

  public DomainStats stats(Map<String, CacheStats> caches, List<PoolStats> pools) {
    return counters.snapshot(
        ProcessBudget.snapshot(pd.memlock(), maxBytes),
        pinnedBytes.get(),
        regions.get(),
        keys.get(),
        caches,
        pools,
        pd.traffic().snapshot());
  }

  long pinnedBytes() {
    return pinnedBytes.get();
  }

  /** Regions and indirect keys, which share the device's table. */
  int keysInUse() {
    KeyPool pool = pool();
    return regions.get()
        + keys.get()
        + (ksmTrial.proof() == null ? 0 : guard().overhead())
        + (pool == null ? 0 : pool.idleKeys());
  }

  /** {@code checkWanted} throws if the caller has lost interest, and is asked before each retry. */
  public Mr pin(RegistrationSpec spec, long address, long length, long iova, Runnable checkWanted) {
    Mr mr =
        makingRoom(
            length,
            () -> checkHope(spec, checkWanted),
            () -> register(spec, address, length, iova));
    regions.incrementAndGet();
    pinnedBytes.addAndGet(spec.onDemand() ? 0 : Libc.pageBytes(address, length));
    return mr;
  }

  private Mr register(RegistrationSpec spec, long address, long length, long iova) {
    long pages = Libc.pageBytes(address, length);
    long mark = PinTraffic.begin(pages);
    try {
      return spec.placing(
          () -> spec.memoryKind().register(pd, address, length, iova, spec.flags()));
    } catch (RdmaException e) {
      if (e.errno() == LibcAbi.ENOMEM && spec.memoryKind().equals(MemoryKind.HOST)) {
        Memlock memlock = pd.memlock();
        if (memlock.applies()
            && pages + PinTraffic.since(mark) > memlock.limit() - memlock.pinned()) {
          throw Errno.explained(e, RdmaException.Reason.MEMLOCK, String.valueOf(e.getMessage()));
        }
      }
      throw e;
    } finally {
      PinTraffic.end(pages);
    }
  }

  /** Whether the memlock limit has no room for the range now. */
  public boolean lacksMemlock(RegistrationSpec spec) {
    return memlockShortfall(spec) > 0;
  }

  /** Evicts until the memlock limit has room for the range, or throws as the kernel would. */
  public void makeRoom(RegistrationSpec spec, Runnable checkWanted) {
    long shortfall = memlockShortfall(spec);
    if (shortfall > 0) {
      makingRoom(
          shortfall,
          () -> checkHope(spec, checkWanted),
          () -> {
            if (lacksMemlock(spec)) {
              throw memlockRefusal();
            }
            return spec;
          });
    }
  }

  private long memlockShortfall(RegistrationSpec spec) {
    if (!spec.memoryKind().equals(MemoryKind.HOST) || !pd.limitsMemlock()) {
      return 0;
    }
    Memlock memlock = pd.memlock();
    return memlock.applies() ? spec.pageBytes() - (memlock.limit() - memlock.pinned()) : 0;
  }

  /** Throws if the caller has lost interest, or no eviction could make room. */
  private void checkHope(RegistrationSpec spec, Runnable checkWanted) {
    checkWanted.run();
    if (memlockShortfall(spec) > 0 && spec.pageBytes() > pd.memlock().limit()) {
      throw memlockRefusal();
    }
  }

  private RdmaException memlockRefusal() {
    return Errno.failure(
        RdmaException.Reason.MEMLOCK,
        "the check of locked memory",
        pd.memlock().limit() == 0 ? LibcAbi.EPERM : LibcAbi.ENOMEM);
  }

  public void unpin(Mr mr, long pinned) {
    PinTraffic.begin(pinned);
    try {
      mr.release();
    } finally {
      PinTraffic.end(pinned);
    }
    regions.decrementAndGet();
    pinnedBytes.addAndGet(-pinned);
  }

  public DevxKey createKey(KeyLayout layout, Access access) {
    return logged(
        layout,
        access,
        () -> guard().create(tag -> devx().create(layout, access, tag, 0)),
        this::destroyKey);
  }

  /** A key whose value is the same wherever and whenever it is made. */
  public DevxKey createKeyAt(int index, KeyLayout layout, Access access) {
    return logged(
        layout, access, () -> devx().create(layout, access, 0, index), this::destroyUnguardedKey);
  }

  public DevxKey importKey(ExportedObject object) {
    DevxKey key =
        explained(
            () -> {
              // An alias answers to any tag, so it must not get a revoked key's index at all.
              guard().parkAll();
              return guard().create(tag -> devx().importKey(object, tag));
            });
    keys.incrementAndGet();
    return key;
  }

  /**
   * Prepares the bind of a pooled key, for which {@link KeyPool#obstacle} has found none. Null if
   * the pool has no key.
   */
  public @Nullable KeyBinding bindKey(
      KeyLayout.Entry entry, long iova, Access access, boolean mayWait) {
    KeyBinding binding;
    try {
      binding = requireNonNull(pool()).bind(entry, iova, access, mayWait);
    } catch (RdmaException e) {
      counters.failed(e);
      throw e;
    }
    if (binding != null) {
      keys.incrementAndGet();
    }
    return binding;
  }

  /** As {@link KeyBinding#revoke}, until that has succeeded once. */
  public long revokeKey(KeyBinding binding) {
    long nanos = binding.revoke();
    keys.decrementAndGet();
    return nanos;
  }

  /** Counts a fallback, and logs the first for each cause. */
  public void fellBack(Fallback fallback, String why) {
    counters.fellBack(fallback);
    warnOnce(fallback.description, why);
  }

  void warnOnce(String fallback, String why) {
    if (isNews(fallback + why)) {
      LOG.warn("on {} {}, because {}", name(), fallback, why);
    }
  }

  /** Whether no domain on this PD has logged the line. */
  public boolean isNews(String line) {
    return logged.isNews(line);
  }

  DevxKey createFreeKey() {
    KeyLog.key(name(), "pooled-key", 0, 0, 0);
    return explained(devx()::createFree);
  }

  public void destroyKey(DevxKey key) {
    guard().destroy(key);
    keys.decrementAndGet();
  }

  /** For a key at a chosen index. */
  public void destroyUnguardedKey(DevxKey key) {
    key.destroy();
    keys.decrementAndGet();
  }

  // Spare keys go last, since placeholders keep revoked values away.
  @Override
  public long reclaimable(Shortage shortage) {
    return -1;
  }

  @Override
  public boolean relieve(Shortage shortage, long amount) {
    try {
      return (shortage == Shortage.KEYS || shortage == Shortage.MEMLOCK) && giveUpSpareKeys();
    } catch (RdmaException refused) {
      // They stay spare, and it is no failure of whoever needs the room.
      KeyLog.refused(name(), refused);
      return false;
    }
  }

  /** Releases idle pooled keys and placeholders, and says whether there were any. */
  private boolean giveUpSpareKeys() {
    // Another domain's thread may be here, and closing must wait for it.
    givingUp.lock();
    try {
      KeyPool pool = pool();
      boolean trimmed = pool != null && pool.trim();
      return (ksmTrial.proof() != null && guard().giveUp()) || trimmed;
    } finally {
      givingUp.unlock();
    }
  }

  /** Releases what this made for itself, once every key and region has gone. */
  public void close() {
    Reclaimers.remove(this);
    KeyPool pool = pool();
    Teardown.all(
        pool == null ? () -> {} : pool::close, this::giveUpSpareKeys, leftovers::releaseAll);
  }

  private DevxKey logged(
      KeyLayout layout, Access access, Supplier<DevxKey> maker, Consumer<DevxKey> destroy) {
    KeyLog.entries(layout, showKeys);
    DevxKey key = explained(maker);
    keys.incrementAndGet();
    try {
      KeyLog.created(name(), layout, access, key.value(), showKeys);
      return key;
    } catch (Throwable e) {
      Teardown.undo(e, () -> destroy.accept(key));
      throw e;
    }
  }

  private DevxKey explained(Supplier<DevxKey> maker) {
    try (Waits.Wait wait = waits.begin(Waits.Kind.KEY, "a key that firmware creates", 0)) {
      return makingRoom(1, () -> {}, maker);
    } catch (RdmaException e) {
      RdmaException explained = Diagnosis.explainKey(this, e);
      KeyLog.refused(name(), explained);
      throw explained;
    }
  }

  /** The one retry: each round evicts more, the last everything, and then the refusal stands. */
  private <T> T makingRoom(long bytes, Runnable beforeEvicting, Supplier<T> call) {
    long wanted = bytes;
    Reclaimers.Rounds rounds = new Reclaimers.Rounds(pd);
    while (true) {
      try {
        return call.get();
      } catch (RdmaException e) {
        if (!e.isShortage()) {
          throw e;
        }
        beforeEvicting.run();

        Shortage shortage =
            e.reason() == RdmaException.Reason.MEMLOCK ? Shortage.MEMLOCK : Shortage.KEYS;
        if (!rounds.makeRoom(shortage, wanted)) {
          throw e;
        }
        wanted = rounds.count() < ROUNDS_BEFORE_GROWTH ? wanted : Math.max(wanted, wanted << 1);
      }
    }
  }
}
