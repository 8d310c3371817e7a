package io.mkey4j.ksm.internal.device;

import io.mkey4j.ksm.internal.settings.Values;
import io.mkey4j.ksm.internal.spi.MemoryKind;
import io.mkey4j.ksm.internal.spi.RegistrationSpec;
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
import io.mkey4j.verbs.internal.seam.DeviceLoss;
import io.mkey4j.verbs.internal.util.Cgroup;
import java.util.Optional;
import java.util.stream.Stream;

/** Says why a registration fails, from facts that it checks. It never guesses. */
public final class Diagnosis {

  private record Finding(Reason reason, String text) {}

  private Diagnosis() {}

  public static void checkSupported(Hca hca, RegistrationSpec spec) {
    hca.checkRevocable(spec.access());
    if (spec.onDemand()) {
      checkOnDemand(hca, spec);
    }
    DeviceAttributes device = hca.pd().attributes();
    if (spec.atomic() && !device.atomics()) {
      throw new RdmaException(
          Reason.UNSUPPORTED,
          hca.name() + " has no atomics (atomic_cap is NONE): register without REMOTE_ATOMIC");
    }
    String noIova = DriverQuirks.whyNoIova(hca.pd());
    if (spec.iova() != spec.address() && noIova != null) {
      throw new RdmaException(
          Reason.UNSUPPORTED, "on %s, register without an iova: %s".formatted(hca.name(), noIova));
    }
  }

  private static void checkOnDemand(Hca hca, RegistrationSpec spec) {
    if (spec.iova() != spec.address()) {
      throw new IllegalArgumentException("on-demand memory cannot have an iova of its own");
    }
    Access access = spec.access();
    int needed =
        PagingAbi.SUPPORT_SEND
            | (spec.writes() ? PagingAbi.SUPPORT_RECV : 0)
            | (access.includes(Access.REMOTE_WRITE) ? PagingAbi.SUPPORT_WRITE : 0)
            | (access.includes(Access.REMOTE_READ) ? PagingAbi.SUPPORT_READ : 0)
            | (spec.atomic() ? PagingAbi.SUPPORT_ATOMIC : 0);
    int offered = hca.pd().onDemandOperations();
    if ((needed & ~offered) != 0) {
      throw new RdmaException(
          Reason.UNSUPPORTED,
          "%s has no on-demand paging for %s: its odp_caps for reliable connections are 0x%x, and 0x%x is needed"
              .formatted(hca.name(), access, offered, needed));
    }
  }

  /** Call it once the registration's own regions are released. */
  public static RdmaException explain(
      Hca hca, RegistrationSpec spec, int regions, RdmaException failure) {
    Finding finding =
        failure.reason() == Reason.MEMLOCK
            ? memlock(hca, spec)
            : find(hca, spec, regions, failure.errno());
    RdmaException explained =
        Errno.explained(
            failure,
            finding.reason,
            "cannot register %s bytes at 0x%x for %s on %s: %s. %s"
                .formatted(
                    spec.length(),
                    spec.address(),
                    spec.access(),
                    hca.name(),
                    finding.text,
                    failure.getMessage()));
    Stream.of(failure.getSuppressed()).forEach(explained::addSuppressed);
    return explained;
  }

  /** Adds to the refusal of an indirect key the limit that explains it, if one does. */
  static RdmaException explainKey(Hca hca, RdmaException failure) {
    return cgroup(hca, failure.errno())
        .or(() -> keyTable(hca, failure))
        .map(
            finding ->
                Errno.explained(
                    failure, finding.reason, finding.text + ". " + failure.getMessage()))
        .orElse(failure);
  }

  private static Optional<Finding> keyTable(Hca hca, RdmaException failure) {
    if (!failure.isShortage()) {
      return Optional.empty();
    }
    int held = hca.keysInUse();
    int maxMr = hca.pd().attributes().maxMr();
    return Optional.of(
        new Finding(
            held >= maxMr ? Reason.OUT_OF_KEYS : failure.reason(),
            "%s has no room for another key: max_mr is %s, and this domain holds %s%s. Close some leases, grants or registrations"
                .formatted(
                    hca.name(),
                    maxMr,
                    held,
                    held >= maxMr ? "" : "; other users of the device were not checked")));
  }

  private static Optional<Finding> cgroup(Hca hca, int errno) {
    return errno != LibcAbi.EAGAIN
        ? Optional.empty()
        : Cgroup.rdmaLimit(hca.name(), "hca_object")
            .map(
                limit ->
                    new Finding(
                        Reason.OUT_OF_KEYS,
                        "the rdma cgroup has the limit %s, and this domain holds %s keys. Close some, or raise it"
                            .formatted(limit, hca.keysInUse())));
  }

  private static Finding find(Hca hca, RegistrationSpec spec, int regions, int errno) {
    Optional<Finding> limited = cgroup(hca, errno);
    if (limited.isPresent()) {
      return limited.get();
    }
    if (errno == LibcAbi.EOPNOTSUPP) {
      return new Finding(Reason.UNSUPPORTED, "the driver does not support such a region");
    }
    if (DeviceLoss.isSign(errno)) {
      return new Finding(
          Reason.UNKNOWN,
          "a device that was removed or reset answers so, but this one still answers queries; the"
              + " kernel log may have the cause");
    }
    if (errno == LibcAbi.EAGAIN || errno == LibcAbi.ENOSPC) {
      return exhaustion(hca, spec, regions, errno);
    }
    if (!spec.memoryKind().equals(MemoryKind.HOST)) {
      return errno == LibcAbi.ENOMEM
          ? exhaustion(hca, spec, regions, errno)
          : new Finding(Reason.UNKNOWN, "the kernel refused, and its log may say why");
    }
    Optional<String> mapping = Mappings.problem(spec.address(), spec.length(), spec.writes());
    if (mapping.isPresent()) {
      return new Finding(
          Reason.BAD_ADDRESS,
          mapping.get()
              + (mapping.get().contains("cannot be read")
                  ? "; a GPU's memory looks like this, and GpuBridge registers it"
                  : ""));
    }
    if (errno == LibcAbi.EFAULT) {
      return new Finding(
          Reason.BAD_ADDRESS, Unpinnable.cause(spec.address(), spec.length(), spec.writes()));
    }
    if (errno == LibcAbi.ENOMEM || errno == LibcAbi.EPERM) {
      return exhaustion(hca, spec, regions, errno);
    }
    long page = errno == LibcAbi.EINVAL ? hca.pd().forkPageSize(spec.address(), spec.length()) : 0;
    if (page > Libc.pageSize() && (spec.address() | spec.end()) % page != 0) {
      return new Finding(
          Reason.UNKNOWN,
          "fork protection is on, and the range is not aligned to huge pages (%s) of its mapping. Align both ends, or set RDMAV_HUGEPAGES_SAFE=1"
              .formatted(Values.formatSize(page)));
    }
    return new Finding(Reason.UNKNOWN, "the cause is unknown; the kernel log may have it");
  }

  private static Finding memlock(Hca hca, RegistrationSpec spec) {
    Memlock memlock = hca.pd().memlock();
    return new Finding(
        Reason.MEMLOCK,
        "this process's memlock limit is %s bytes and it has no CAP_IPC_LOCK; it has pinned %s bytes, of which this domain holds %s%s. Raise the limit where the process is started (ulimit -l, LimitMEMLOCK= in systemd, --ulimit memlock=-1 in Docker)"
            .formatted(
                memlock.limit(),
                memlock.pinned(),
                hca.pinnedBytes(),
                Math.max(memlock.pinned(), hca.pinnedBytes()) + spec.pageBytes() > memlock.limit()
                    ? ""
                    : ", and other threads were pinning or releasing more just then"));
  }

  // Locked memory and the key table both run out with ENOMEM.
  private static Finding exhaustion(Hca hca, RegistrationSpec spec, int regions, int errno) {
    Memlock memlock = hca.pd().memlock();
    long pages = spec.pageBytes();
    long pinned = Math.max(memlock.pinned(), hca.pinnedBytes());
    if (errno != LibcAbi.EAGAIN
        && errno != LibcAbi.ENOSPC
        && spec.memoryKind().equals(MemoryKind.HOST)
        && memlock.applies()
        && pinned + pages > memlock.limit()) {
      return memlock(hca, spec);
    }
    int maxMr = hca.pd().attributes().maxMr();
    if (errno != LibcAbi.EPERM && hca.keysInUse() + regions > maxMr) {
      return new Finding(
          Reason.OUT_OF_KEYS,
          "the device ran out of keys: max_mr is %s, this domain holds %s and needs %s more. Close some, or register fewer, larger ranges"
              .formatted(maxMr, hca.keysInUse(), regions));
    }
    return new Finding(
        Reason.UNKNOWN,
        "the cause is unknown: the limit on locked memory (%s) does not explain it, and this domain holds %s of the device's %s keys. Other users of the device, a cgroup and free memory were not checked"
            .formatted(memlock, hca.keysInUse(), maxMr));
  }
}
