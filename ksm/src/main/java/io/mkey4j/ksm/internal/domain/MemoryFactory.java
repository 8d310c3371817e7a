package io.mkey4j.ksm.internal.domain;

import io.mkey4j.ksm.Request;
import io.mkey4j.ksm.internal.cache.RegionCache;
import io.mkey4j.ksm.internal.key.KeyContext;
import io.mkey4j.ksm.internal.key.MemoryHandle;
import io.mkey4j.ksm.internal.key.TrackedRegistration;
import io.mkey4j.ksm.internal.lifecycle.Node;
import io.mkey4j.ksm.internal.lifecycle.SingleFlight;
import io.mkey4j.ksm.internal.observe.Fallback;
import io.mkey4j.ksm.internal.pin.FileMapper;
import io.mkey4j.ksm.internal.pin.OwnedMapping;
import io.mkey4j.ksm.internal.pin.Pages;
import io.mkey4j.ksm.internal.pin.RegistrationTask;
import io.mkey4j.ksm.internal.plan.RecordedPlan;
import io.mkey4j.ksm.internal.settings.Values;
import io.mkey4j.ksm.internal.spi.RegistrationSpec;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.internal.numa.Placement;
import io.mkey4j.verbs.internal.os.LibcAbi;
import io.mkey4j.verbs.internal.os.OpenFile;
import io.mkey4j.verbs.internal.util.Ranges;
import io.mkey4j.verbs.internal.util.Text;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Function;
import java.util.function.LongFunction;
import java.util.function.UnaryOperator;
import org.jspecify.annotations.Nullable;

/**
 * Makes owned memory. The result closes with {@code owner}, which is the domain or depends on it.
 */
final class MemoryFactory {

  private final KeyContext context;
  private final RegionCache cache;
  private final FileMapper mapper;
  private final boolean immutableFiles;

  /** Other domains' arenas, and their registrations here. */
  private final Map<TrackedRegistration, TrackedRegistration> borrowed = new ConcurrentHashMap<>();

  private final SingleFlight<TrackedRegistration> borrowing = new SingleFlight<>(borrowed);

  MemoryFactory(KeyContext context, RegionCache cache, FileMapper mapper, boolean immutableFiles) {
    this.mapper = mapper;
    this.immutableFiles = immutableFiles;
    this.context = context;
    this.cache = cache;
  }

  /**
   * Zeroed memory.
   *
   * @param node a NUMA node, or -1 for the caller's policy and without one the card's node
   * @param hugetlbSize the size of its hugetlb pages, of which the length is a multiple; or 0
   */
  MemoryHandle allocate(
      Node owner, long length, Access access, String reason, int node, long hugetlbSize) {
    LongFunction<Request> request = address -> Request.of(address, length, access).reason(reason);
    Placement placement =
        node >= 0 ? Placement.on(node) : Placement.ofThisThread().orOn(context.hca().numaNode());
    return owner.whileOpen(
        () -> {
          MemoryHandle huge =
              hugetlbSize == 0 ? null : hugetlb(owner, length, hugetlbSize, request, placement);
          return huge != null
              ? huge
              : own(owner, OwnedMapping.allocate(length), request, Pages.NEW, 0, placement);
        });
  }

  /** Another domain's arena, registered here once. That closes with either. */
  TrackedRegistration registerToo(TrackedRegistration arena, Access access) {
    return borrowing.get(arena, () -> borrowed.get(arena), () -> borrow(arena, access));
  }

  List<TrackedRegistration> borrowedArenas() {
    return List.copyOf(borrowed.values());
  }

  private TrackedRegistration borrow(TrackedRegistration arena, Access access) {
    RegistrationSpec spec =
        RegistrationSpec.of(arena.iova(), arena.length(), context.beneath(access))
            .withReason("pool-of-another-domain")
            .withoutHugePageAdvice();
    List<Node> owners = List.of(arena, context.domain());
    return Node.whileAllOpen(
        owners,
        () ->
            context.register(
                context.task(owners, spec).of(Pages.PINNED),
                () -> {},
                made -> {
                  cache.borrow(made.pinned(), made);
                  borrowed.put(arena, made);
                  made.whenDeallocated(() -> borrowed.remove(arena));
                  return made;
                }));
  }

  private @Nullable MemoryHandle hugetlb(
      Node owner, long length, long pageSize, LongFunction<Request> request, Placement placement) {
    OwnedMapping mapping;
    try {
      mapping = OwnedMapping.allocateHugetlb(length, pageSize);
    } catch (RdmaException e) {
      return withoutHugetlb(
          e, e.errno() == LibcAbi.ENOMEM || e.errno() == LibcAbi.EINVAL, pageSize);
    }
    try {
      return own(owner, mapping, request, Pages.UNLIMITED, LibcAbi.EFAULT, placement);
    } catch (RdmaException e) {
      // A cgroup's quota, or a node's lack of pages, shows only when a page is faulted in.
      return withoutHugetlb(e, e.errno() == LibcAbi.EFAULT, pageSize);
    }
  }

  private @Nullable MemoryHandle withoutHugetlb(
      RdmaException refusal, boolean lacksPages, long pageSize) {
    if (!lacksPages) {
      throw refusal;
    }
    context
        .hca()
        .fellBack(
            Fallback.NO_HUGETLB,
            "the kernel gives too few pages of %s: see /sys/kernel/mm/hugepages and the cgroup's hugetlb limits"
                .formatted(Values.formatSize(pageSize)));
    return null;
  }

  MemoryHandle map(
      Node owner,
      Path file,
      long offset,
      long length,
      Access access,
      UnaryOperator<Request> options) {
    if (access.includes(Access.LOCAL_WRITE)) {
      throw new IllegalArgumentException(
          "%s is mapped read-only, but %s writes".formatted(Text.oneLine(file), access));
    }
    LongFunction<Request> request =
        address -> {
          Request changed =
              options.apply(
                  Request.of(address, length, access).reason("map:" + file.getFileName()));
          if (changed.address() != address
              || changed.length() != length
              || !changed.access().equals(access)) {
            throw new IllegalArgumentException(
                "the options of map must return the request that they were given, with options"
                    + " set");
          }
          return changed;
        };
    return owner.whileOpen(
        () -> {
          try (OpenFile open = new OpenFile(file)) {
            Ranges.checkPart(offset, length, open.version().size());
            return mapper.map(
                open,
                offset,
                length,
                (mapping, pages, whyCopied) -> {
                  MemoryHandle memory =
                      own(
                          owner,
                          mapping,
                          address -> checkCopy(request.apply(address), whyCopied),
                          pages,
                          whyCopied == null ? LibcAbi.EFAULT : 0,
                          Placement.ofThisThread());
                  if (whyCopied != null) {
                    context.hca().fellBack(Fallback.COPIED_FILE, whyCopied);
                    ((RecordedPlan) memory.plan()).note(whyCopied + ", so its pages were copied");
                  }
                  return memory;
                });
          }
        });
  }

  // The file cache proves each block of a copy, but nothing would tell this one's reader.
  private Request checkCopy(Request request, @Nullable String whyCopied) {
    if (whyCopied != null && !request.allowCopy() && !immutableFiles) {
      throw new RdmaException(
          RdmaException.Reason.UNSUPPORTED,
          whyCopied
              + ", and a copy would not show later writes. Serve it through files(); or if it does"
              + " not change, pass request -> request.allowCopy(true) or set files.immutable=yes");
    }
    return request;
  }

  private MemoryHandle own(
      Node owner,
      OwnedMapping mapping,
      LongFunction<Request> request,
      Pages pages,
      int expectedErrno,
      Placement placement) {
    // The registration has a reference from its start, since its release may be refused.
    try {
      RegistrationSpec spec =
          RegistrationSpec.of(request.apply(mapping.address()))
              .withoutHugePageAdvice()
              .withPlacement(placement);
      RegistrationTask task = context.task(List.of(owner), spec).of(pages).expecting(expectedErrno);
      Runnable release = mapping::releaseAndClose;
      Function<TrackedRegistration, MemoryHandle> handle =
          memory -> {
            // A lease names its bytes by their address, and takes them to be pinned in strict
            // order.
            if (spec.iova() == spec.address() && !spec.onDemand() && !spec.relaxed()) {
              cache.borrow(memory.pinned(), memory);
            } else {
              cache.own(spec.address(), spec.length(), memory);
            }
            return new MemoryHandle(memory, mapping);
          };
      mapping.retain(1);
      return context.register(task, release, handle);
    } finally {
      mapping.close();
    }
  }
}
