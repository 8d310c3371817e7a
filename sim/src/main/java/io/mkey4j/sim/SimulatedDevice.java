package io.mkey4j.sim;

import static java.util.Objects.requireNonNull;

import io.mkey4j.sim.internal.KeyTable;
import io.mkey4j.sim.internal.SimHca;
import io.mkey4j.sim.internal.SimPeer;
import io.mkey4j.sim.internal.SimWorkQueue;
import io.mkey4j.sim.internal.command.Right;
import io.mkey4j.sim.internal.command.Specification;
import io.mkey4j.verbs.ProtectionDomain;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.internal.os.Memlock;
import io.mkey4j.verbs.internal.util.Ranges;
import java.util.List;

/**
 * A strict model of a ConnectX adapter's memory keys. It decodes the commands that firmware would
 * get, faults registered pages in, and moves real bytes through keys. It holds no native resource,
 * and is safe across threads.
 *
 * <p>An access that a card would refuse throws {@link RdmaException} with {@code ACCESS_REFUSED}
 * and says why. The accesses here act in whichever protection domain the key belongs to. Pages are
 * not pinned: an access reaches what is mapped at the address now, and is refused if nothing is.
 */
public final class SimulatedDevice {
  private final SimHca hca;
  private final SimPeer peer;
  private final ProtectionDomain protectionDomain;

  private SimulatedDevice(Specification specification) {
    hca = new SimHca(specification);
    peer = new SimPeer(hca.keys(), null);
    protectionDomain = hca.newPd();
  }

  /** Starts from a device that has every capability. */
  public static Builder builder() {
    return new Builder();
  }

  /** The device's first protection domain, the same one on each call. */
  public ProtectionDomain protectionDomain() {
    return protectionDomain;
  }

  /** Another protection domain, on a context of its own. */
  public ProtectionDomain newProtectionDomain() {
    return hca.newPd();
  }

  /** An RDMA read by a peer. */
  public byte[] read(int rkey, long iova, int length) {
    return peer.read(rkey, iova, length);
  }

  /** An RDMA write by a peer. If a key refuses any part of it, no byte is written. */
  public void write(int rkey, long iova, byte[] bytes) {
    peer.write(rkey, iova, bytes);
  }

  /** Adds, as a peer, to the host-endian 8 bytes at {@code iova}, and returns what they held. */
  public long fetchAdd(int rkey, long iova, long addend) {
    return peer.fetchAdd(rkey, iova, addend);
  }

  /** Replaces, as a peer, the host-endian 8 bytes if they match, and returns what they held. */
  public long compareSwap(int rkey, long iova, long expected, long replacement) {
    return peer.compareSwap(rkey, iova, expected, replacement);
  }

  /** Reads as the card does for the source of a send. */
  public byte[] readLocal(int lkey, long iova, int length) {
    return peer.read(Right.LOCAL_READ, lkey, iova, length);
  }

  /** Writes as the card does for the target of a receive. */
  public void writeLocal(int lkey, long iova, byte[] bytes) {
    peer.write(Right.LOCAL_WRITE, lkey, iova, bytes);
  }

  /** Memory regions not yet released. */
  public long liveRegions() {
    return hca.keys().liveRegions();
  }

  /** DevX keys not yet destroyed. */
  public long liveKeys() {
    return hca.keys().liveKeys();
  }

  /** Registrations of a memory region that succeeded, ever. */
  public long regionsCreated() {
    return hca.keys().regionsCreated();
  }

  /** Creations of a DevX key that succeeded, ever. */
  public long keysCreated() {
    return hca.keys().keysCreated();
  }

  /** Work requests that have bound or invalidated a pooled key, ever. Failed ones do not count. */
  public long keyRequests() {
    return hca.keyRequests.get();
  }

  /** The doorbells that were rung for such requests, ever. One may stand for many. */
  public long keyRequestBatches() {
    return hca.keyRequestBatches.get();
  }

  /** Bytes charged against the memlock limit: whole pages, once for each region that has them. */
  public long pinnedBytes() {
    return hca.kernel().pinnedBytes();
  }

  /**
   * Misuse that hardware would let pass, oldest first: a key released under a live key that lists
   * it, released twice, released while it is the local key of a request in flight, or used after
   * its memory was seen to be replaced. A test should expect none. Revoking a key under a peer's
   * request is no misuse: the request just fails.
   */
  public List<String> violations() {
    return hca.keys().violations();
  }

  /** Keys that were accepted but are suspect, oldest first. */
  public List<String> warnings() {
    return hca.keys().warnings();
  }

  /** Makes one registration of a memory region fail; 1 is the next. Calls add up. */
  public void failRegistration(int nthFromNow, int errno) {
    positive("errno", errno);
    hca.kernel().faults().schedule(nthFromNow, errno);
  }

  /** Makes firmware refuse one creation of a DevX key with status 0xf; 1 is the next. */
  public void failKeyCreation(int nthFromNow) {
    hca.firmware().failCreation(nthFromNow);
  }

  /**
   * Makes one work request that binds or invalidates a pooled key fail, and break its queue; 1 is
   * the next.
   */
  public void failKeyRequest(int nthFromNow) {
    hca.firmware().failRequest(nthFromNow);
  }

  /** While true, the requests of this device's connections neither run nor complete. */
  public void holdCompletions(boolean held) {
    hca.completionsHeld = held;
  }

  /**
   * Makes each longer read or write of this device's connections stop after so many bytes, until
   * this is called with 0. The rest then meets its keys again, as on a card.
   */
  public void pauseTransfersAfter(long bytes) {
    if (bytes < 0) {
      throw new IllegalArgumentException("bytes must be 0 or more, not " + bytes);
    }
    hca.pauseAfter = bytes;
  }

  /**
   * Cuts every connection that this device has now: the next request of either end gets no answer.
   */
  public void cutConnections() {
    SimWorkQueue.cutAll(hca);
  }

  /**
   * Removes the device, as a reset or an unplugging does. Every key and connection is gone, and the
   * protection domains made so far fail with {@code DEVICE_LOST}. {@link #newProtectionDomain} then
   * stands for opening it again.
   */
  public void lose() {
    hca.lose();
    SimWorkQueue.wakeAll(hca);
  }

  /** The bytes that the requests of this device's connections have moved, ever. */
  public long bytesMoved() {
    return hca.bytesMoved.get();
  }

  /** Sets the hook for registrations, in place of any earlier one. */
  public void onRegister(RegionHook hook) {
    hca.kernel().onRegister(requireNonNull(hook, "hook"));
  }

  /**
   * Sets the hook for releases, in place of any earlier one. A failed release keeps the region, but
   * {@code EIO} is as {@link #lose}.
   */
  public void onRelease(RegionHook hook) {
    hca.kernel().onRelease(requireNonNull(hook, "hook"));
  }

  @Override
  public String toString() {
    return "SimulatedDevice[" + protectionDomain.deviceName() + "]";
  }

  private static void positive(String name, long value) {
    if (value <= 0) {
      throw new IllegalArgumentException(name + " must be positive, not " + value);
    }
  }

  /** Limits and capabilities. A bad value throws {@link IllegalArgumentException} at once. */
  public static final class Builder {
    private String name = "sim";
    private int maxKeys = 1 << 20;
    private long maxMrSize = Long.MAX_VALUE;
    private int maxListEntries = 1 << 16;
    private long memlock = Memlock.UNLIMITED;
    private boolean devx = true;
    private boolean ksm = true;
    private boolean atomics = true;
    private boolean atomicKsm = true;
    private boolean symmetricKeys = true;
    private boolean exportedKeys = true;
    private boolean forkProtectedHugePages;
    private boolean faultPages = true;
    private boolean onDemandPaging = true;
    private boolean dmabuf = true;
    private boolean relaxedOnly;
    private long maxMessageSize = 1L << 30;
    private boolean markMappings;
    private boolean pooledKeys = true;
    private boolean chosenIova = true;
    private boolean rechecksReads = true;
    private int numaNode = -1;
    private Specification.HugePages hugePages = new Specification.HugePages(0, 0, 0);

    private Builder() {}

    /** The device's name: 1 to 63 visible ASCII characters. The default is {@code sim}. */
    public Builder name(String name) {
      if (!requireNonNull(name, "name").matches("\\p{Graph}{1,63}")) {
        throw new IllegalArgumentException(
            "name must be 1 to 63 visible ASCII characters, not \"" + name + "\"");
      }
      this.name = name;
      return this;
    }

    /** Memory regions and DevX keys together, at most 7,340,032. The default is 1,048,576. */
    public Builder maxKeys(int maxKeys) {
      if (maxKeys < 1 || maxKeys > KeyTable.CAPACITY) {
        throw new IllegalArgumentException(
            "maxKeys must be from 1 to %s, not %s".formatted(KeyTable.CAPACITY, maxKeys));
      }
      this.maxKeys = maxKeys;
      return this;
    }

    /** The largest memory region, in bytes. The default is no limit. */
    public Builder maxMrSize(long bytes) {
      positive("maxMrSize", bytes);
      this.maxMrSize = bytes;
      return this;
    }

    /** The entries that firmware takes in one key. The default is 65,536. */
    public Builder maxListEntries(int powerOfTwo) {
      if (powerOfTwo < 1 || Integer.bitCount(powerOfTwo) != 1) {
        throw new IllegalArgumentException(
            "maxListEntries must be a power of two, not " + powerOfTwo);
      }
      this.maxListEntries = powerOfTwo;
      return this;
    }

    /** The bytes that may be registered. The default is no limit, whatever the process's own. */
    public Builder memlock(long bytes) {
      if (bytes < 0) {
        throw new IllegalArgumentException("memlock must be 0 or more, not " + bytes);
      }
      this.memlock = bytes;
      return this;
    }

    /** If false, capability queries still answer, but creating a DevX key gives EINVAL. */
    public Builder devx(boolean enabled) {
      this.devx = enabled;
      return this;
    }

    /** If false, there are no KSM keys. KLM keys remain. */
    public Builder ksm(boolean enabled) {
      this.ksm = enabled;
      return this;
    }

    /** If false, the device reports no atomics, and a region with that right gives EINVAL. */
    public Builder atomics(boolean enabled) {
      this.atomics = enabled;
      return this;
    }

    /** If false, a KSM or KLM key cannot have the atomic right. */
    public Builder atomicKsm(boolean enabled) {
      this.atomicKsm = enabled;
      return this;
    }

    /** If false, firmware announces that no work request can bind an indirect key. */
    public Builder pooledKeys(boolean enabled) {
      this.pooledKeys = enabled;
      return this;
    }

    /** If false, a region whose iova is not its address gives EOPNOTSUPP. A dma-buf is exempt. */
    public Builder chosenIova(boolean enabled) {
      this.chosenIova = enabled;
      return this;
    }

    /**
     * If false, a read that {@link SimulatedDevice#pauseTransfersAfter} has stopped goes on even if
     * its key has been revoked meanwhile, as on siw. That is modelled only within one process.
     */
    public Builder rechecksReads(boolean enabled) {
      this.rechecksReads = enabled;
      return this;
    }

    /** The NUMA node that the device is attached to. The default is -1, for none. */
    public Builder numaNode(int node) {
      this.numaNode = Math.max(-1, node);
      return this;
    }

    /** If false, a key's index cannot be chosen. */
    public Builder symmetricKeys(boolean enabled) {
      this.symmetricKeys = enabled;
      return this;
    }

    /** If false, keys cannot be exported or imported. */
    public Builder exportedKeys(boolean enabled) {
      this.exportedKeys = enabled;
      return this;
    }

    /**
     * If true, all memory acts as 2 MiB pages under libibverbs's fork protection: a region whose
     * first or last page would split one gives EINVAL. The default is false.
     */
    public Builder forkProtectedHugePages(boolean enabled) {
      this.forkProtectedHugePages = enabled;
      return this;
    }

    /** As {@link #forkProtectedHugePages(boolean)}, for one range with pages of any size. */
    public Builder forkProtectedHugePages(long address, long length, long pageSize) {
      Ranges.checkAddress(address, length);
      if (Long.bitCount(pageSize) != 1 || pageSize < 0 || (address | length) % pageSize != 0) {
        throw new IllegalArgumentException(
            "%s bytes at 0x%x are not whole pages of %s bytes, a power of two"
                .formatted(length, address, pageSize));
      }
      this.hugePages = new Specification.HugePages(address, length, pageSize);
      return this;
    }

    /**
     * If true, firmware announces that it has only relaxed ordering, and refuses any other key. The
     * default is false.
     */
    public Builder relaxedOnly(boolean enabled) {
      this.relaxedOnly = enabled;
      return this;
    }

    /**
     * The most bytes in one work request, beyond which a connection splits. The default is 1 GiB.
     */
    public Builder maxMessageSize(long bytes) {
      positive("maxMessageSize", bytes);
      this.maxMessageSize = bytes;
      return this;
    }

    /**
     * If true, registration marks the mapping with {@code MADV_RANDOM}, so that a key is also
     * reported when other memory has been mapped and written in its place. Each access then takes
     * milliseconds. The default is false.
     */
    public Builder markMappings(boolean enabled) {
      this.markMappings = enabled;
      return this;
    }

    /** If false, registration only checks the mapping, so that a huge sparse range stays sparse. */
    public Builder faultPages(boolean enabled) {
      this.faultPages = enabled;
      return this;
    }

    /** Whether regions may be registered on demand, with no page faulted in or pinned. */
    public Builder onDemandPaging(boolean enabled) {
      this.onDemandPaging = enabled;
      return this;
    }

    /** Whether a dma-buf can be registered. Any descriptor that can be mapped stands for one. */
    public Builder dmabuf(boolean enabled) {
      this.dmabuf = enabled;
      return this;
    }

    /** A new device, which shares nothing with any other. */
    public SimulatedDevice build() {
      return new SimulatedDevice(
          new Specification(
              name,
              maxKeys,
              maxMrSize,
              maxListEntries,
              memlock,
              devx,
              ksm,
              atomics,
              atomicKsm,
              symmetricKeys,
              exportedKeys,
              forkProtectedHugePages,
              faultPages,
              onDemandPaging,
              dmabuf,
              relaxedOnly,
              hugePages,
              maxMessageSize,
              markMappings,
              pooledKeys,
              chosenIova,
              rechecksReads,
              numaNode));
    }
  }
}
