package io.mkey4j.verbs.internal.seam;

import static java.util.Objects.requireNonNull;

import io.mkey4j.verbs.ProtectionDomain;
import io.mkey4j.verbs.internal.os.Errno;
import io.mkey4j.verbs.internal.os.Memlock;
import java.util.List;
import java.util.Optional;

/**
 * The first seam: memory regions on a protection domain. Safe across threads. A refusal is {@link
 * Errno#failure}, with no diagnosis: callers know more.
 */
public interface Pd extends ProtectionDomain {
  /** The seam behind a public PD. */
  static Pd of(ProtectionDomain pd) {
    if (requireNonNull(pd, "protectionDomain") instanceof Pd seam) {
      return seam;
    }
    throw new IllegalArgumentException(
        pd.getClass().getName()
            + " is not one of mkey4j's protection domains: use ProtectionDomain.borrow");
  }

  DeviceAttributes attributes();

  DeviceLoss loss();

  Traffic traffic();

  /** What its queue pairs take where they choose nothing themselves. */
  PathOptions path();

  /** Replaces those of {@link #path}'s options that {@code chosen} does not leave open. */
  void choosePath(PathOptions chosen);

  /** How the driver gives a peer more than a region's rights allow, if it does. */
  Optional<String> addedRights();

  /** The NUMA node that the device is attached to; -1 if none is known. */
  int numaNode();

  /** The numbers of the ports whose link is up now. */
  List<Integer> activePorts();

  /** What the kernel will charge a registration against, read now. */
  Memlock memlock();

  /** Whether there is such a limit at all. It is far quicker to ask than {@link #memlock}. */
  boolean limitsMemlock();

  /** Whether the other PD draws on the same keys, or the same limit on locked memory. */
  boolean competesWith(Pd other, Shortage shortage);

  /** Whether a registration brings its pages into memory. */
  boolean faultsPages();

  /** Whether libibverbs hides registered pages from forked children, which splits mappings. */
  boolean forkProtection();

  /** The largest page in the range that fork protection cannot split; a small one without it. */
  long forkPageSize(long address, long length);

  /** Gives every later region relaxed ordering, for firmware that has no other. */
  void relaxEveryRegion();

  /** {@code ibv_reg_mr_iova2}, with {@code IBV_ACCESS_*} flags. */
  Mr register(long address, long length, long iova, int flags);

  /** {@code ibv_reg_dmabuf_mr}. The descriptor stays the caller's. */
  Mr registerDmabuf(int fd, long offset, long length, long iova, int flags);

  /** The {@code IBV_ODP_SUPPORT_*} bits for reliable connections; 0 without on-demand paging. */
  int onDemandOperations();

  /** {@code ibv_advise_mr}: faults in part of an on-demand region, and waits for that. */
  void prefetch(int lkey, long iova, int length, boolean write);

  /** Frees the PD and its context, unless they are borrowed. Idempotent. */
  void close();
}
