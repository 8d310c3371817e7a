package io.mkey4j.ksm.internal.device;

import io.mkey4j.ksm.internal.plan.Cuts;
import io.mkey4j.ksm.internal.settings.Values;
import io.mkey4j.ksm.internal.spi.Backing;
import io.mkey4j.ksm.internal.spi.Order;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.RdmaException.Reason;
import io.mkey4j.verbs.internal.ibv.PagingAbi;
import io.mkey4j.verbs.internal.os.Errno;
import io.mkey4j.verbs.internal.os.Libc;
import io.mkey4j.verbs.internal.os.LibcAbi;
import io.mkey4j.verbs.internal.os.Mappings;
import io.mkey4j.verbs.internal.os.Memlock;
import io.mkey4j.verbs.internal.seam.DeviceAttributes;
import io.mkey4j.verbs.internal.util.Ranges;
import java.util.Optional;
import java.util.stream.Stream;

/** Says why a registration fails, from facts that it checks. It never guesses. */
public final class Diagnosis {
  private static final int SIW_VENDOR = 0x626d74;

  private record Finding(Reason reason, String text) {}

  private Diagnosis() {}

  static boolean ignoresIova(Card card) {
    return card.pd().attributes().vendorId() == SIW_VENDOR;
  }

  public static void checkSupported(Card card, Order order) {
    if (order.onDemand()) {
      checkOnDemand(card, order);
    }
    DeviceAttributes device = card.pd().attributes();
    if (order.atomic() && !device.atomics()) {
      throw new RdmaException(
          Reason.UNSUPPORTED,
          card.name() + " has no atomics (atomic_cap is NONE): register without REMOTE_ATOMIC");
    }
    if (order.iova() != order.address() && ignoresIova(card)) {
      throw new RdmaException(
          Reason.UNSUPPORTED,
          card.name() + " is a siw device, which ignores an iova: register without one");
    }
  }

  private static void checkOnDemand(Card card, Order order) {
    if (order.iova() != order.address()) {
      throw new IllegalArgumentException("on-demand memory cannot have an iova of its own");
    }
    Access access = order.access();
    int needed =
        PagingAbi.SUPPORT_SEND
            | (order.writes() ? PagingAbi.SUPPORT_RECV : 0)
            | (access.includes(Access.REMOTE_WRITE) ? PagingAbi.SUPPORT_WRITE : 0)
            | (access.includes(Access.REMOTE_READ) ? PagingAbi.SUPPORT_READ : 0)
            | (order.atomic() ? PagingAbi.SUPPORT_ATOMIC : 0);
    int offered = card.pd().onDemandOperations();
    if ((needed & ~offered) != 0) {
      throw new RdmaException(
          Reason.UNSUPPORTED,
          "%s has no on-demand paging for %s: its odp_caps for reliable connections are 0x%x, and 0x%x is needed"
              .formatted(card.name(), access, offered, needed));
    }
  }

  /** Call it once the registration's own regions are released. */
  public static RdmaException explain(Card card, Order order, Cuts cuts, RdmaException failure) {
    Finding finding = find(card, order, cuts, failure.errno());
    RdmaException explained =
        Errno.explained(
            failure,
            finding.reason,
            "cannot register %s bytes at 0x%x for %s on %s: %s. %s"
                .formatted(
                    order.length(),
                    order.address(),
                    order.access(),
                    card.name(),
                    finding.text,
                    failure.getMessage()));
    Stream.of(failure.getSuppressed()).forEach(explained::addSuppressed);
    return explained;
  }

  private static Finding find(Card card, Order order, Cuts cuts, int errno) {
    if (!order.backing().equals(Backing.HOST)) {
      return errno == LibcAbi.ENOMEM
          ? exhaustion(card, order, cuts, errno)
          : new Finding(Reason.UNKNOWN, "the kernel refused, and its log may say why");
    }
    Optional<String> mapping = Mappings.problem(order.address(), order.length(), order.writes());
    if (mapping.isPresent()) {
      return new Finding(Reason.BAD_ADDRESS, mapping.get());
    }
    if (errno == LibcAbi.EFAULT) {
      return new Finding(
          Reason.BAD_ADDRESS,
          "the range is mapped, but the kernel would not pin it. It refuses device memory, pages"
              + " past the end of a file, write access to a shared mapping of a disk file, and"
              + " before Linux 6.2 any read-only shared mapping: map that privately, or use"
              + " KeyDomain.map");
    }
    if (errno == LibcAbi.ENOMEM || errno == LibcAbi.EPERM) {
      return exhaustion(card, order, cuts, errno);
    }
    long hugePage = Libc.hugePageSize();
    if (errno == LibcAbi.EINVAL
        && card.pd().forkProtection()
        && (order.address() | order.end()) % hugePage != 0) {
      return new Finding(
          Reason.UNKNOWN,
          "fork protection is on, and the range is not aligned to huge pages (%s). If the memory is on hugetlbfs, align both ends or set RDMAV_HUGEPAGES_SAFE=1"
              .formatted(Values.formatSize(hugePage)));
    }
    return new Finding(Reason.UNKNOWN, "the cause is unknown; the kernel log may have it");
  }

  // Locked memory and the key table both run out with ENOMEM.
  private static Finding exhaustion(Card card, Order order, Cuts cuts, int errno) {
    Memlock memlock = card.pd().memlock();
    long pages =
        Ranges.roundUp(order.end(), Libc.pageSize())
            - Ranges.roundDown(order.address(), Libc.pageSize());
    long pinned = Math.max(memlock.pinned(), card.pinnedBytes());
    if (order.backing().equals(Backing.HOST)
        && memlock.applies()
        && pinned + pages > memlock.limit()) {
      return new Finding(
          Reason.MEMLOCK,
          "this process's memlock limit is %s bytes and it has no CAP_IPC_LOCK; it has pinned %s bytes, of which this domain holds %s. Raise the limit where the process is started (ulimit -l, LimitMEMLOCK= in systemd, --ulimit memlock=-1 in Docker)"
              .formatted(memlock.limit(), pinned, card.pinnedBytes()));
    }
    int maxMr = card.pd().attributes().maxMr();
    if (errno == LibcAbi.ENOMEM && card.keysInUse() + cuts.count() > maxMr) {
      return new Finding(
          Reason.OUT_OF_KEYS,
          "the device ran out of keys: max_mr is %s, this domain holds %s and needs %s more. Close some, or register fewer, larger ranges"
              .formatted(maxMr, card.keysInUse(), cuts.count()));
    }
    return new Finding(
        Reason.UNKNOWN,
        "the cause is unknown: the limit on locked memory (%s) does not explain it, and this domain holds %s of the device's %s keys. Other users of the device, a cgroup and free memory were not checked"
            .formatted(memlock, card.keysInUse(), maxMr));
  }
}
