package io.mkey4j.ksm;

import static java.util.Objects.requireNonNull;

import io.mkey4j.ksm.internal.spi.DirectBuffers;
import io.mkey4j.ksm.internal.spi.RegistrationSpec;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.internal.util.Ranges;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.OptionalInt;
import java.util.concurrent.Executor;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/** What to register. Immutable: each option returns a new request. */
public final class Request {
  private final long address;
  private final long length;
  private final Access access;
  private final Options options;

  /** Changed only before a request's final field publishes it. */
  private static final class Options {
    long iova;
    OptionalInt dmabuf = OptionalInt.empty();
    @Nullable String reason;
    List<Object> owners = List.of();
    @Nullable Executor executor;
    @Nullable ProgressListener progress;
    boolean relaxedOrdering;
    boolean onDemand;
    boolean allowCopy;
    @Nullable Boolean hugePages;
    @Nullable Access grantOnly;

    Options copy() {
      Options copy = new Options();
      copy.iova = iova;
      copy.dmabuf = dmabuf;
      copy.reason = reason;
      copy.owners = owners;
      copy.executor = executor;
      copy.progress = progress;
      copy.relaxedOrdering = relaxedOrdering;
      copy.onDemand = onDemand;
      copy.allowCopy = allowCopy;
      copy.hugePages = hugePages;
      copy.grantOnly = grantOnly;
      return copy;
    }
  }

  private Request(long address, long length, Access access, Options options) {
    this.address = address;
    this.length = length;
    this.access = access;
    this.options = options;
  }

  /**
   * Memory that the caller keeps mapped until the registration is closed.
   *
   * @throws IllegalArgumentException if the range is empty or overflows
   */
  public static Request of(long address, long length, Access access) {
    Ranges.checkAddress(address, length);
    Options options = new Options();
    options.iova = address;
    return new Request(address, length, requireNonNull(access, "access"), options);
  }

  /**
   * A direct buffer from its position to its limit. The registration keeps it reachable.
   *
   * @throws IllegalArgumentException if it is a heap buffer, has no bytes remaining, or is
   *     read-only while {@code access} writes
   */
  public static Request of(ByteBuffer buffer, Access access) {
    return of(DirectBuffers.addressOf(buffer, access), buffer.remaining(), access).owner(buffer);
  }

  /**
   * Bytes of a dma-buf from any driver or process, for {@link KeyDomain}'s calls that register. No
   * GPU library is needed. The memory has no address in this process, so {@link #address} is {@code
   * offset}, and so is the {@link #iova} unless another is chosen.
   *
   * <p>The descriptor stays the caller's, and must be open during such a call. It may be closed as
   * soon as the call returns, even {@link KeyDomain#registerAsync}: the registration has a
   * duplicate. A descriptor that is closed, too short or no dma-buf fails that call with an {@code
   * RdmaException}.
   *
   * @throws IllegalArgumentException if the descriptor or the offset is negative, or the range is
   *     empty or overflows
   */
  public static Request ofDmabuf(int descriptor, long offset, long length, Access access) {
    Ranges.checkLength(length);
    if (descriptor < 0) {
      throw new IllegalArgumentException(
          "descriptor " + descriptor + " is negative, so it is no dma-buf");
    }
    if (offset < 0 || offset + length < 0) {
      throw new IllegalArgumentException(
          "offset %s and length %s are outside any dma-buf, such as descriptor %s"
              .formatted(offset, length, descriptor));
    }
    return of(offset, length, access).with(changed -> changed.dmabuf = OptionalInt.of(descriptor));
  }

  /** Says what the memory is for, in logs. Any text is safe. */
  public Request reason(String reason) {
    return with(changed -> changed.reason = requireNonNull(reason, "reason"));
  }

  /**
   * Lets work requests name the first byte as {@code iova} rather than by its address.
   *
   * @throws IllegalArgumentException if the two differ in their offset within a page, or the range
   *     would wrap
   */
  public Request iova(long iova) {
    RegistrationSpec.checkIova(address, length, iova);
    return with(changed -> changed.iova = iova);
  }

  /** Keeps {@code owner} reachable while the memory is registered, besides any earlier owner. */
  public Request owner(Object owner) {
    List<Object> all = new ArrayList<>(options.owners);
    all.add(requireNonNull(owner, "owner"));
    return with(changed -> changed.owners = List.copyOf(all));
  }

  /**
   * Runs this registration's workers on {@code executor} in place of the domain's threads. The
   * thread that registers works too, so an executor that is busy, rejects work or drops it only
   * slows it down. If it has not started an asynchronous registration within a second, the domain's
   * threads do.
   */
  public Request executor(Executor executor) {
    return with(changed -> changed.executor = requireNonNull(executor, "executor"));
  }

  /** Reports progress to {@code listener}. */
  public Request progress(ProgressListener listener) {
    return with(changed -> changed.progress = requireNonNull(listener, "listener"));
  }

  /**
   * Lets the card reorder its PCIe writes, which is faster on some CPUs. A request with {@link
   * Access#REMOTE_ATOMIC} keeps strict order all the same, and its plan says so. Some firmware has
   * only relaxed ordering, which the plan says too.
   */
  public Request relaxedOrdering(boolean relaxed) {
    return with(changed -> changed.relaxedOrdering = relaxed);
  }

  /**
   * Pins nothing: the card faults pages in as it reaches them, and {@link Registration#prefetch}
   * does so ahead of time. The device must support {@link KeyKind#ON_DEMAND}.
   *
   * <p>Such memory cannot have an {@link #iova} of its own.
   */
  public Request onDemand(boolean onDemand) {
    checkHostOption("onDemand", onDemand);
    return with(changed -> changed.onDemand = onDemand);
  }

  /**
   * Lets {@link KeyDomain#map} register a copy of the file, where the kernel will not pin its own
   * pages. A copy does not show later writes to the file.
   */
  public Request allowCopy(boolean allow) {
    checkHostOption("allowCopy", allow);
    return with(changed -> changed.allowCopy = allow);
  }

  /** Whether {@link KeyDomain#map} may register a copy. */
  public boolean allowCopy() {
    return options.allowCopy;
  }

  /**
   * Whether to ask for transparent huge pages under untouched, private, anonymous memory, in place
   * of the setting {@code ksm.huge_pages}. They are much faster to fault in and to pin. The advice
   * stays on the mapping, and replaces an earlier {@code MADV_NOHUGEPAGE}.
   */
  public Request hugePages(boolean hugePages) {
    checkHostOption("hugePages", hugePages);
    return with(changed -> changed.hugePages = hugePages);
  }

  /**
   * Lets grants and other derived keys have these rights, although the registration has only local
   * ones. It then has no rkey, so a peer whose grant is closed has no other way in.
   *
   * @throws IllegalArgumentException if this request has a remote right, if {@code grants} has
   *     none, or if they write and the request lacks {@link Access#LOCAL_WRITE}
   */
  public Request grantOnly(Access grants) {
    RegistrationSpec.checkGrantOnly(access, grants);
    return with(changed -> changed.grantOnly = grants);
  }

  /** The rights that only derived keys may have; empty if they are bound by {@link #access}. */
  public Optional<Access> grantOnly() {
    return Optional.ofNullable(options.grantOnly);
  }

  /** Whether huge pages are asked for; empty if the setting decides. */
  public Optional<Boolean> hugePages() {
    return Optional.ofNullable(options.hugePages);
  }

  /** The descriptor, if this came from {@link #ofDmabuf}. */
  public OptionalInt dmabuf() {
    return options.dmabuf;
  }

  /** Where the first byte lies in this process, or in its dma-buf. */
  public long address() {
    return address;
  }

  /** The number of bytes. */
  public long length() {
    return length;
  }

  /** The rights that the key is to have. */
  public Access access() {
    return access;
  }

  /** What the memory is for, if that was said. */
  public Optional<String> reason() {
    return Optional.ofNullable(options.reason);
  }

  /** How work requests will name the first byte: its address, unless another was chosen. */
  public long iova() {
    return options.iova;
  }

  /** What stays reachable while the memory is registered, oldest first. */
  public List<Object> owners() {
    return options.owners;
  }

  /** What runs the workers; empty for the domain's threads. */
  public Optional<Executor> executor() {
    return Optional.ofNullable(options.executor);
  }

  /** Who is told of progress. */
  public Optional<ProgressListener> progress() {
    return Optional.ofNullable(options.progress);
  }

  /** Whether relaxed ordering is asked for. */
  public boolean relaxedOrdering() {
    return options.relaxedOrdering;
  }

  /** Whether pages are brought in on demand, and not pinned. */
  public boolean onDemand() {
    return options.onDemand;
  }

  private void checkHostOption(String option, boolean on) {
    if (on && options.dmabuf.isPresent()) {
      throw new IllegalArgumentException(
          "%s is for host memory, not for the dma-buf of descriptor %s, whose pages are its driver's"
              .formatted(option, options.dmabuf.getAsInt()));
    }
  }

  private Request with(Consumer<Options> change) {
    Options changed = options.copy();
    change.accept(changed);
    return new Request(address, length, access, changed);
  }
}
