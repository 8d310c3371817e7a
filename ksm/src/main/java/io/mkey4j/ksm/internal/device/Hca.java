package io.mkey4j.ksm.internal.device;

import static java.util.Objects.requireNonNull;

import io.mkey4j.ksm.DomainStats;
import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.ksm.internal.observe.DomainCounters;
import io.mkey4j.ksm.internal.observe.KeyLog;
import io.mkey4j.ksm.internal.settings.Ternary;
import io.mkey4j.ksm.internal.spi.RegistrationSpec;
import io.mkey4j.mlx5.internal.command.Capabilities;
import io.mkey4j.mlx5.internal.command.DevxKey;
import io.mkey4j.mlx5.internal.command.ExportedObject;
import io.mkey4j.mlx5.internal.command.KeyLayout;
import io.mkey4j.mlx5.internal.devx.Devx;
import io.mkey4j.mlx5.internal.devx.ScratchRegion;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.internal.os.Errno;
import io.mkey4j.verbs.internal.os.LibcAbi;
import io.mkey4j.verbs.internal.seam.Mr;
import io.mkey4j.verbs.internal.seam.Pd;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.LongPredicate;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * An adapter as {@code ksm} uses it: every region and key is made, counted and released here.
 *
 * <p>It takes no lock of its own, so any number of threads may be in the kernel at once; only
 * {@link ReuseGuard} has locks. When the device runs short, it asks the domain's caches to evict
 * and tries again. Their listeners then run on this thread, in the middle of a registration.
 */
public final class Hca {
  private static final Logger LOG = LoggerFactory.getLogger(KeyDomain.class);

  private final Pd pd;
  private final LongPredicate relief;
  private final boolean showKeys;
  private final DomainCounters counters = new DomainCounters();
  private final @Nullable Devx devx;
  private final @Nullable ReuseGuard guard;
  private final String whyNoKsm;
  private final AtomicLong pinnedBytes = new AtomicLong();
  private final AtomicInteger regions = new AtomicInteger();
  private final AtomicInteger keys = new AtomicInteger();

  /** {@code relief} frees room for so many bytes, and says whether it freed anything. */
  public Hca(Pd pd, Ternary wanted, boolean showKeys, LongPredicate relief) {
    this.showKeys = showKeys;
    this.pd = pd;
    this.relief = relief;
    Devx proved = null;
    String problem = "mlx5.devx is no";
    if (wanted != Ternary.NO) {
      try {
        KeyLog.key(name(), "trial-key", 0, ScratchRegion.LENGTH, 0);
        proved = Devx.prove(pd);
        problem = "";
      } catch (RdmaException e) {
        problem = String.valueOf(e.getMessage());
        if (wanted == Ternary.YES) {
          throw Errno.explained(
              e,
              RdmaException.Reason.UNSUPPORTED,
              "mlx5.devx is yes, but " + name() + " has no KSM: " + problem);
        }
        LOG.info("{} works without indirect keys: {}", name(), problem);
      }
    }
    devx = proved;
    guard = proved == null ? null : new ReuseGuard(pd, proved);
    whyNoKsm = problem;
  }

  public Pd pd() {
    return pd;
  }

  public String name() {
    return pd.deviceName();
  }

  /** Null without KSM. */
  public @Nullable Capabilities ksm() {
    return devx == null ? null : devx.capabilities();
  }

  /** Only with KSM. */
  public Devx devx() {
    return requireNonNull(devx);
  }

  public String whyNoKsm() {
    return whyNoKsm;
  }

  public boolean showsKeys() {
    return showKeys;
  }

  public DomainCounters counters() {
    return counters;
  }

  public DomainStats stats() {
    return counters.snapshot(pinnedBytes.get(), regions.get(), keys.get());
  }

  long pinnedBytes() {
    return pinnedBytes.get();
  }

  /** Regions and indirect keys, which share the device's table. */
  int keysInUse() {
    return regions.get() + keys.get() + (guard == null ? 0 : guard.overhead());
  }

  public Mr pin(RegistrationSpec spec, long address, long length, long iova) {
    Mr mr =
        makingRoom(
            length, () -> spec.memoryKind().register(pd, address, length, iova, spec.flags()));
    regions.incrementAndGet();
    pinnedBytes.addAndGet(spec.onDemand() ? 0 : length);
    return mr;
  }

  public void unpin(Mr mr, long pinned) {
    mr.release();
    regions.decrementAndGet();
    pinnedBytes.addAndGet(-pinned);
  }

  public DevxKey createKey(KeyLayout layout, Access access) {
    return logged(
        layout,
        access,
        () -> requireNonNull(guard).create(tag -> devx().create(layout, access, tag, 0)));
  }

  /** A key whose value is the same wherever and whenever it is made. */
  public DevxKey createKeyAt(int index, KeyLayout layout, Access access) {
    return logged(layout, access, () -> devx().create(layout, access, 0, index));
  }

  public DevxKey importKey(ExportedObject object) {
    DevxKey key =
        makingRoom(
            1,
            () -> {
              // An alias answers to any tag, so it must not get a revoked key's index at all.
              requireNonNull(guard).parkAll();
              return guard.create(tag -> devx().importKey(object, tag));
            });
    keys.incrementAndGet();
    return key;
  }

  public void destroyKey(DevxKey key) {
    requireNonNull(guard).destroy(key);
    keys.decrementAndGet();
  }

  public void destroyChosenKey(DevxKey key) {
    key.destroy();
    keys.decrementAndGet();
  }

  /** Says whether there were any. */
  public boolean giveUpPlaceholders() {
    return guard != null && guard.giveUp();
  }

  static boolean isShortage(RdmaException e) {
    return e.errno() == LibcAbi.ENOMEM || e.reason() == RdmaException.Reason.OUT_OF_KEYS;
  }

  private DevxKey logged(KeyLayout layout, Access access, Supplier<DevxKey> maker) {
    KeyLog.entries(layout, showKeys);
    try {
      DevxKey key = makingRoom(1, maker);
      keys.incrementAndGet();
      KeyLog.created(name(), layout, access, key.value(), showKeys);
      return key;
    } catch (RdmaException e) {
      KeyLog.refused(name(), e);
      throw e;
    }
  }

  private <T> T makingRoom(long bytes, Supplier<T> call) {
    while (true) {
      try {
        return call.get();
      } catch (RdmaException e) {
        if (!isShortage(e) || !(relief.test(bytes) || giveUpPlaceholders())) {
          throw e;
        }
      }
    }
  }
}
