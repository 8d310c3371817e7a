package io.mkey4j.sim.internal;

import io.mkey4j.mlx5.internal.command.DevxChannel;
import io.mkey4j.mlx5.internal.umr.UmrQueue;
import io.mkey4j.sim.internal.command.Specification;
import io.mkey4j.verbs.internal.ibv.VerbsAbi;
import io.mkey4j.verbs.internal.os.Errno;
import io.mkey4j.verbs.internal.os.LibcAbi;
import io.mkey4j.verbs.internal.os.Memlock;
import io.mkey4j.verbs.internal.seam.CompletionEvents;
import io.mkey4j.verbs.internal.seam.DeviceAttributes;
import io.mkey4j.verbs.internal.seam.DeviceLoss;
import io.mkey4j.verbs.internal.seam.Mr;
import io.mkey4j.verbs.internal.seam.PathOptions;
import io.mkey4j.verbs.internal.seam.Pd;
import io.mkey4j.verbs.internal.seam.Peer;
import io.mkey4j.verbs.internal.seam.QueueShape;
import io.mkey4j.verbs.internal.seam.Shortage;
import io.mkey4j.verbs.internal.seam.Traffic;
import io.mkey4j.verbs.internal.seam.WorkQueue;
import java.util.List;
import java.util.Optional;
import org.jspecify.annotations.Nullable;

/** A simulated protection domain, alone on its context. */
public final class SimPd
    implements Pd, DevxChannel.Source, Peer.Source, UmrQueue.Source, WorkQueue.Source {
  private static final int ALL_ON_DEMAND_OPERATIONS = 0x1f;

  final SimHca hca;
  final int pdn;

  /** Regions, DevX keys and queues. Guarded by the key table's monitor. */
  int liveKeys;

  private final DeviceLoss loss;
  private final Traffic traffic = new Traffic();
  private final int lossesBefore;
  private volatile boolean closed;
  private volatile int forcedFlags;

  SimPd(SimHca hca, int pdn) {
    this.hca = hca;
    this.pdn = pdn;
    this.lossesBefore = hca.losses();
    this.loss = new DeviceLoss(hca.specification().name(), this::isLost);
  }

  @Override
  public String deviceName() {
    return hca.specification().name();
  }

  @Override
  public long ibvPd() {
    throw new IllegalStateException(deviceName() + " is simulated: it has no struct ibv_pd");
  }

  @Override
  public long ibvContext() {
    throw new IllegalStateException(deviceName() + " is simulated: it has no struct ibv_context");
  }

  @Override
  public DeviceAttributes attributes() {
    Specification device = hca.specification();
    return new DeviceAttributes(
        "simulated", 0, 0, device.maxMrSize(), device.maxKeys(), device.atomics(), 1);
  }

  @Override
  public Traffic traffic() {
    return traffic;
  }

  @Override
  public DeviceLoss loss() {
    return loss;
  }

  // Its fabric has no paths to choose from.
  @Override
  public PathOptions path() {
    return PathOptions.ANY;
  }

  @Override
  public void choosePath(PathOptions chosen) {}

  @Override
  public Optional<String> addedRights() {
    return Optional.empty();
  }

  @Override
  public int numaNode() {
    return hca.specification().numaNode();
  }

  @Override
  public List<Integer> activePorts() {
    return List.of(1);
  }

  @Override
  public Memlock memlock() {
    return new Memlock(hca.specification().memlock(), false, hca.kernel().pinnedBytes());
  }

  @Override
  public boolean limitsMemlock() {
    return hca.specification().memlock() != Memlock.UNLIMITED;
  }

  @Override
  public boolean competesWith(Pd other, Shortage shortage) {
    return other instanceof SimPd simulated && simulated.hca.equals(hca);
  }

  @Override
  public boolean faultsPages() {
    return hca.specification().faultPages();
  }

  @Override
  public boolean forkProtection() {
    return hca.specification().forkProtectedHugePages()
        || hca.specification().hugePages().length() > 0;
  }

  @Override
  public long forkPageSize(long address, long length) {
    Specification device = hca.specification();
    long nearest = Math.max(address, Math.min(device.hugePages().address(), address + length - 1));
    return Math.max(device.forkPageAt(address), device.forkPageAt(nearest));
  }

  @Override
  public void relaxEveryRegion() {
    forcedFlags = VerbsAbi.ACCESS_RELAXED_ORDERING;
  }

  @Override
  public WorkQueue openWorkQueue(QueueShape shape, WorkQueue.@Nullable Notice notice) {
    checkOpen();
    return new SimWorkQueue(this, shape, notice);
  }

  @Override
  public CompletionEvents openEvents() {
    checkDevice();
    return new SimEvents(this);
  }

  @Override
  public UmrQueue openUmrQueue() {
    checkOpen();
    return new SimUmrQueue(this);
  }

  @Override
  public Mr register(long address, long length, long iova, int flags) {
    checkOpen();
    if (iova != address && !hca.specification().chosenIova()) {
      throw Errno.failure(
          "ibv_reg_mr_iova2(address=0x%x, length=%s, iova=0x%x)".formatted(address, length, iova),
          LibcAbi.EOPNOTSUPP);
    }
    return registerAtAnyIova(address, length, iova, flags);
  }

  Mr registerAtAnyIova(long address, long length, long iova, int flags) {
    return hca.kernel().register(this, address, length, iova, flags | forcedFlags);
  }

  @Override
  public Mr registerDmabuf(int fd, long offset, long length, long iova, int flags) {
    checkOpen();
    return DmabufRegion.register(this, fd, offset, length, iova, flags);
  }

  @Override
  public int onDemandOperations() {
    return hca.specification().onDemandPaging() ? ALL_ON_DEMAND_OPERATIONS : 0;
  }

  @Override
  public void prefetch(int lkey, long iova, int length, boolean write) {
    checkOpen();
    int errno = hca.kernel().prefetch(this, lkey, iova, length, write);
    if (errno != 0) {
      throw Errno.failure("ibv_advise_mr", errno);
    }
  }

  @Override
  public DevxChannel devx() {
    return new SimChannel(this);
  }

  @Override
  public Peer openPeer() {
    checkOpen();
    return new SimPeer(hca.keys(), this);
  }

  @Override
  public void close() {
    synchronized (hca.keys()) {
      if (liveKeys > 0 && !isLost()) {
        throw Errno.failure(
            "the protection domain of %s stays allocated, because %s keys or queues still use it: ibv_dealloc_pd"
                .formatted(deviceName(), liveKeys),
            LibcAbi.EBUSY);
      }
      closed = true;
    }
  }

  public boolean hasKsm() {
    return hca.specification().devx() && hca.specification().ksm();
  }

  /** Frees the PD with every key in it, as closing a real context does. */
  public void closeContext() {
    synchronized (hca.keys()) {
      hca.keys().all().stream().filter(key -> key.pd.equals(this)).forEach(hca.kernel()::remove);
      close();
    }
  }

  void checkOpen() {
    if (closed) {
      throw new IllegalStateException("the protection domain of " + deviceName() + " is closed");
    }
    if (isLost()) {
      throw loss.failure("the call", LibcAbi.EIO);
    }
  }

  /** What the device knows, and the PD's user may not yet. */
  boolean isLost() {
    return hca.losses() != lossesBefore;
  }

  /** Finds out about a loss, as a queue does when nothing completes. */
  void checkDevice() {
    if (loss.probe()) {
      loss.check();
    }
  }
}
