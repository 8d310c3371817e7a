package io.mkey4j.ksm.internal.spi;

import static java.util.Objects.requireNonNull;

import io.mkey4j.ksm.ProgressListener;
import io.mkey4j.ksm.Request;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.internal.ibv.VerbsAbi;
import io.mkey4j.verbs.internal.os.Libc;
import io.mkey4j.verbs.internal.util.Ranges;
import java.nio.ByteBuffer;
import java.util.List;
import java.util.concurrent.Executor;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;

/** A checked {@link Request}, open to the code that fills it. */
public record RegistrationSpec(
    long address,
    long length,
    Access access,
    long iova,
    @Nullable String reason,
    @Nullable Object owner,
    @Nullable Executor executor,
    @Nullable ProgressListener progress,
    boolean relaxed,
    MemoryKind memoryKind) {
  private static @Nullable Function<Request, RegistrationSpec> unwrap;

  /** Lets {@link Request} keep its contents out of the public API. */
  public static void unwrapWith(Function<Request, RegistrationSpec> accessor) {
    unwrap = accessor;
  }

  public static RegistrationSpec of(Request request) {
    requireNonNull(request, "request");
    return requireNonNull(unwrap).apply(request);
  }

  public static RegistrationSpec of(long address, long length, Access access) {
    Ranges.checkAddress(address, length);
    return new RegistrationSpec(
        address,
        length,
        requireNonNull(access, "access"),
        address,
        null,
        null,
        null,
        null,
        false,
        MemoryKind.HOST);
  }

  public static RegistrationSpec of(ByteBuffer buffer, Access access) {
    if (!buffer.isDirect()) {
      throw new IllegalArgumentException(
          "a heap buffer cannot be registered, because the garbage collector moves it: use a direct"
              + " buffer");
    }
    if (buffer.isReadOnly() && access.includes(Access.LOCAL_WRITE)) {
      throw new IllegalArgumentException("the buffer is read-only, but " + access + " writes");
    }
    if (!buffer.hasRemaining()) {
      throw new IllegalArgumentException(
          "length must be positive, but the buffer's position is at its limit, " + buffer.limit());
    }
    return of(Libc.addressOf(buffer) + buffer.position(), buffer.remaining(), access)
        .withOwner(buffer);
  }

  public long end() {
    return address + length;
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
    Ranges.checkIova(iova, length);
    long mask = Libc.pageSize() - 1L;
    if ((iova & mask) != (address & mask)) {
      throw new IllegalArgumentException(
          "iova 0x%x has page offset 0x%x, but address 0x%x has 0x%x: the two must be equal"
              .formatted(iova, iova & mask, address, address & mask));
    }
    return new RegistrationSpec(
        address, length, access, iova, reason, owner, executor, progress, relaxed, memoryKind);
  }

  public RegistrationSpec withReason(@Nullable String reason) {
    return new RegistrationSpec(
        address, length, access, iova, reason, owner, executor, progress, relaxed, memoryKind);
  }

  public RegistrationSpec withOwner(Object another) {
    Object owners = owner == null ? another : List.of(owner, another);
    return new RegistrationSpec(
        address, length, access, iova, reason, owners, executor, progress, relaxed, memoryKind);
  }

  public RegistrationSpec withExecutor(Executor executor) {
    return new RegistrationSpec(
        address, length, access, iova, reason, owner, executor, progress, relaxed, memoryKind);
  }

  public RegistrationSpec withProgress(@Nullable ProgressListener progress) {
    return new RegistrationSpec(
        address, length, access, iova, reason, owner, executor, progress, relaxed, memoryKind);
  }

  public RegistrationSpec withRelaxed(boolean relaxed) {
    return new RegistrationSpec(
        address, length, access, iova, reason, owner, executor, progress, relaxed, memoryKind);
  }

  public RegistrationSpec withMemoryKind(MemoryKind memoryKind) {
    return new RegistrationSpec(
        address, length, access, iova, reason, owner, executor, progress, relaxed, memoryKind);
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
        owner,
        executor,
        null,
        relaxed,
        memoryKind);
  }
}
