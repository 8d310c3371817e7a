package io.mkey4j.ksm.internal.spi;

import static java.util.Objects.requireNonNull;

import io.mkey4j.ksm.ProgressListener;
import io.mkey4j.ksm.Request;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.internal.ibv.VerbsAbi;
import io.mkey4j.verbs.internal.numa.Placement;
import io.mkey4j.verbs.internal.os.Libc;
import io.mkey4j.verbs.internal.util.Ranges;
import java.util.List;
import java.util.concurrent.Executor;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/** What to register: a {@link Request}, or a range of our own. */
public record RegistrationSpec(
    long address,
    long length,
    Access access,
    long iova,
    @Nullable String reason,
    List<Object> owners,
    @Nullable Executor executor,
    @Nullable ProgressListener progress,
    boolean relaxed,
    @Nullable Boolean hugePages,
    MemoryKind memoryKind,
    @Nullable Access grantOnly,
    @Nullable Placement placement) {
  /** A request for memory that has an address. */
  public static RegistrationSpec of(Request request) {
    if (requireNonNull(request, "request").dmabuf().isPresent()) {
      throw new IllegalArgumentException(
          "the request names the dma-buf of descriptor %s, which has no address here: pass it to KeyDomain.register"
              .formatted(request.dmabuf().getAsInt()));
    }
    return of(request, request.onDemand() ? MemoryKind.ON_DEMAND : MemoryKind.HOST);
  }

  public static RegistrationSpec of(Request request, MemoryKind memoryKind) {
    return new RegistrationSpec(
        request.address(),
        request.length(),
        request.access(),
        request.iova(),
        request.reason().orElse(null),
        request.owners(),
        request.executor().orElse(null),
        request.progress().orElse(null),
        request.relaxedOrdering(),
        request.hugePages().orElse(null),
        memoryKind,
        request.grantOnly().orElse(null),
        Placement.ofThisThread());
  }

  public static RegistrationSpec of(long address, long length, Access access) {
    Ranges.checkAddress(address, length);
    return new RegistrationSpec(
        address,
        length,
        requireNonNull(access, "access"),
        address,
        null,
        List.of(),
        null,
        null,
        false,
        null,
        MemoryKind.HOST,
        null,
        null);
  }

  /** Throws unless a memory region at {@code address} can have this iova. */
  public static void checkIova(long address, long length, long iova) {
    Ranges.checkIova(iova, length);
    long mask = Libc.pageSize() - 1L;
    if ((iova & mask) != (address & mask)) {
      throw new IllegalArgumentException(
          "iova 0x%x has page offset 0x%x, but address 0x%x has 0x%x: the two must be equal"
              .formatted(iova, iova & mask, address, address & mask));
    }
  }

  /** Throws unless memory with the first rights can give grants with the second. */
  public static void checkGrantOnly(Access local, Access grants) {
    requireNonNull(grants, "grants");
    if (requireNonNull(local, "access").isRemote()) {
      throw new IllegalArgumentException(
          "memory that only grants reach must be registered with LOCAL_READ or LOCAL_WRITE, not "
              + local);
    }
    if (!grants.isRemote()) {
      throw new IllegalArgumentException("grants need a remote right, not " + grants);
    }
    if (grants.includes(Access.LOCAL_WRITE) && !local.includes(Access.LOCAL_WRITE)) {
      throw new IllegalArgumentException(
          "grants with " + grants + " write, so the memory must be registered with LOCAL_WRITE");
    }
  }

  public long end() {
    return address + length;
  }

  /** The bytes of the whole pages that hold the range. */
  public long pageBytes() {
    return Libc.pageBytes(address, length);
  }

  public boolean writes() {
    return access.includes(Access.LOCAL_WRITE);
  }

  public boolean atomic() {
    return access.includes(Access.REMOTE_ATOMIC);
  }

  /** Whether the memory regions get relaxed ordering, which never sits under an atomic key. */
  public boolean relaxedRegions() {
    return relaxed && !atomic();
  }

  public int flags() {
    return access.verbsFlags() | (relaxedRegions() ? VerbsAbi.ACCESS_RELAXED_ORDERING : 0);
  }

  public RegistrationSpec withIova(long iova) {
    checkIova(address, length, iova);
    return with(iova, reason, progress, relaxed, hugePages, memoryKind);
  }

  public RegistrationSpec withReason(@Nullable String reason) {
    return with(iova, reason, progress, relaxed, hugePages, memoryKind);
  }

  public RegistrationSpec withProgress(@Nullable ProgressListener progress) {
    return with(iova, reason, progress, relaxed, hugePages, memoryKind);
  }

  public RegistrationSpec withRelaxed(boolean relaxed) {
    return with(iova, reason, progress, relaxed, hugePages, memoryKind);
  }

  /** For memory whose pages are already as they should be. */
  public RegistrationSpec withoutHugePageAdvice() {
    return with(iova, reason, progress, relaxed, false, memoryKind);
  }

  public RegistrationSpec withPlacement(Placement placement) {
    return new RegistrationSpec(
        address,
        length,
        access,
        iova,
        reason,
        owners,
        executor,
        progress,
        relaxed,
        hugePages,
        memoryKind,
        grantOnly,
        placement);
  }

  /** Runs a call that may fault its pages in, on any thread. */
  public <T> T placing(Supplier<T> call) {
    return placement == null ? call.get() : placement.around(call);
  }

  public RegistrationSpec withMemoryKind(MemoryKind memoryKind) {
    return with(iova, reason, progress, relaxed, hugePages, memoryKind);
  }

  /**
   * For regions that a peer is to reach only through a key above them. Atomics need the right at
   * every level.
   */
  public RegistrationSpec asChild() {
    return part(
        0,
        length,
        atomic() ? Access.REMOTE_ATOMIC : writes() ? Access.LOCAL_WRITE : Access.LOCAL_READ,
        reason);
  }

  public boolean onDemand() {
    return memoryKind.equals(MemoryKind.ON_DEMAND);
  }

  /** A spec for part of the same memory, which reports no progress. */
  public RegistrationSpec part(long offset, long length, Access access, @Nullable String reason) {
    return new RegistrationSpec(
        address + offset,
        length,
        access,
        iova + offset,
        reason,
        owners,
        executor,
        null,
        relaxed,
        hugePages,
        memoryKind,
        grantOnly,
        placement);
  }

  private RegistrationSpec with(
      long iova,
      @Nullable String reason,
      @Nullable ProgressListener progress,
      boolean relaxed,
      @Nullable Boolean hugePages,
      MemoryKind memoryKind) {
    return new RegistrationSpec(
        address,
        length,
        access,
        iova,
        reason,
        owners,
        executor,
        progress,
        relaxed,
        hugePages,
        memoryKind,
        grantOnly,
        placement);
  }
}
