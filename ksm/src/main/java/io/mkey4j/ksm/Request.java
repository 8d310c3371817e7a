package io.mkey4j.ksm;

import static java.util.Objects.requireNonNull;

import io.mkey4j.ksm.internal.spi.MemoryKind;
import io.mkey4j.ksm.internal.spi.RegistrationSpec;
import io.mkey4j.verbs.Access;
import java.nio.ByteBuffer;
import java.util.concurrent.Executor;

/** What to register. Immutable: each option returns a new request. */
public final class Request {
  private final RegistrationSpec spec;

  private Request(RegistrationSpec spec) {
    this.spec = spec;
  }

  static {
    RegistrationSpec.unwrapWith(request -> request.spec);
  }

  /**
   * Memory that the caller keeps mapped until the registration is closed.
   *
   * @throws IllegalArgumentException if the range is empty or overflows
   */
  public static Request of(long address, long length, Access access) {
    return new Request(RegistrationSpec.of(address, length, access));
  }

  /**
   * A direct buffer from its position to its limit. The registration keeps it reachable.
   *
   * @throws IllegalArgumentException if it is a heap buffer, has no bytes remaining, or is
   *     read-only while {@code access} writes
   */
  public static Request of(ByteBuffer buffer, Access access) {
    return new Request(RegistrationSpec.of(buffer, access));
  }

  /** Says what the memory is for, in logs. Any text is safe. */
  public Request reason(String reason) {
    return new Request(spec.withReason(requireNonNull(reason, "reason")));
  }

  /**
   * Lets work requests name the first byte as {@code iova} rather than by its address.
   *
   * @throws IllegalArgumentException if the two differ in their offset within a page, or the range
   *     would wrap
   */
  public Request iova(long iova) {
    return new Request(spec.withIova(iova));
  }

  /** Keeps {@code owner} reachable while the memory is registered, besides any earlier owner. */
  public Request owner(Object owner) {
    return new Request(spec.withOwner(requireNonNull(owner, "owner")));
  }

  /**
   * Runs this registration's workers on {@code executor} in place of the domain's threads. The
   * thread that registers works too, so a busy executor only slows it down.
   */
  public Request executor(Executor executor) {
    return new Request(spec.withExecutor(requireNonNull(executor, "executor")));
  }

  /** Reports progress to {@code listener}. */
  public Request progress(ProgressListener listener) {
    return new Request(spec.withProgress(requireNonNull(listener, "listener")));
  }

  /**
   * Lets the card reorder its PCIe writes, which is faster on some CPUs. A request with {@link
   * Access#REMOTE_ATOMIC} keeps strict order all the same, and its plan says so.
   */
  public Request relaxedOrdering(boolean relaxed) {
    return new Request(spec.withRelaxed(relaxed));
  }

  /**
   * Pins nothing: the card faults pages in as it reaches them, and {@link Registration#prefetch}
   * does so ahead of time. The device must support {@link KeyKind#ON_DEMAND}.
   *
   * <p>Such memory cannot have an {@link #iova} of its own.
   */
  public Request onDemand(boolean onDemand) {
    return new Request(spec.withMemoryKind(onDemand ? MemoryKind.ON_DEMAND : MemoryKind.HOST));
  }
}
