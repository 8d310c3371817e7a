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
public record Order(
    long address,
    long length,
    Access access,
    long iova,
    @Nullable String reason,
    @Nullable Object owner,
    @Nullable Executor executor,
    @Nullable ProgressListener progress,
    boolean relaxed,
    Backing backing) {
  private static @Nullable Function<Request, Order> unwrap;

  /** Lets {@link Request} keep its contents out of the public API. */
  public static void unwrapWith(Function<Request, Order> accessor) {
    unwrap = accessor;
  }

  public static Order of(Request request) {
    requireNonNull(request, "request");
    return requireNonNull(unwrap).apply(request);
  }

  public static Order of(long address, long length, Access access) {
    Ranges.checkAddress(address, length);
    return new Order(
        address,
        length,
        requireNonNull(access, "access"),
        address,
        null,
        null,
        null,
        null,
        false,
        Backing.HOST);
  }

  public static Order of(ByteBuffer buffer, Access access) {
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

  public Order withIova(long iova) {
    Ranges.checkIova(iova, length);
    long mask = Libc.pageSize() - 1L;
    if ((iova & mask) != (address & mask)) {
      throw new IllegalArgumentException(
          "iova 0x%x has page offset 0x%x, but address 0x%x has 0x%x: the two must be equal"
              .formatted(iova, iova & mask, address, address & mask));
    }
    return new Order(
        address, length, access, iova, reason, owner, executor, progress, relaxed, backing);
  }

  public Order withReason(@Nullable String reason) {
    return new Order(
        address, length, access, iova, reason, owner, executor, progress, relaxed, backing);
  }

  public Order withOwner(Object another) {
    Object owners = owner == null ? another : List.of(owner, another);
    return new Order(
        address, length, access, iova, reason, owners, executor, progress, relaxed, backing);
  }

  public Order withExecutor(Executor executor) {
    return new Order(
        address, length, access, iova, reason, owner, executor, progress, relaxed, backing);
  }

  public Order withProgress(@Nullable ProgressListener progress) {
    return new Order(
        address, length, access, iova, reason, owner, executor, progress, relaxed, backing);
  }

  public Order withRelaxed(boolean relaxed) {
    return new Order(
        address, length, access, iova, reason, owner, executor, progress, relaxed, backing);
  }

  public Order withBacking(Backing backing) {
    return new Order(
        address, length, access, iova, reason, owner, executor, progress, relaxed, backing);
  }

  public boolean onDemand() {
    return backing.equals(Backing.ON_DEMAND);
  }

  /** An order for part of the same memory, which reports no progress. */
  public Order part(long offset, long length, Access access, @Nullable String reason) {
    return new Order(
        address + offset,
        length,
        access,
        iova + offset,
        reason,
        owner,
        executor,
        null,
        relaxed,
        backing);
  }
}
