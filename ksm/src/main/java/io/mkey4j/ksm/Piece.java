package io.mkey4j.ksm;

import static java.util.Objects.requireNonNull;

import io.mkey4j.verbs.MemoryKey;
import io.mkey4j.verbs.internal.util.Ranges;

/** Part of a registration or of a lease, for {@link KeyDomain#gather}. Immutable. */
public final class Piece {
  private final MemoryKey key;
  private final long offset;
  private final long length;

  private Piece(MemoryKey key, long offset, long length) {
    this.key = key;
    this.offset = offset;
    this.length = length;
  }

  /**
   * {@code length} bytes from {@code offset}.
   *
   * @throws IllegalArgumentException if they are none, or not all within the registration
   */
  public static Piece of(Registration registration, long offset, long length) {
    requireNonNull(registration, "registration");
    Ranges.checkPart(offset, length, registration.length());
    return new Piece(registration, offset, length);
  }

  /** All of a registration. */
  public static Piece of(Registration registration) {
    requireNonNull(registration, "registration");
    return of(registration, 0, registration.length());
  }

  /**
   * {@code length} bytes from {@code offset}, which may be none.
   *
   * @throws IllegalArgumentException if they are not all within the lease
   */
  public static Piece of(Lease lease, long offset, long length) {
    requireNonNull(lease, "lease");
    Ranges.checkPartOrNone(offset, length, lease.length());
    return new Piece(lease, offset, length);
  }

  /** All of a lease. */
  public static Piece of(Lease lease) {
    requireNonNull(lease, "lease");
    return of(lease, 0, lease.length());
  }

  /** The registration or lease that it is part of. */
  public MemoryKey key() {
    return key;
  }

  /** Where in that it starts. */
  public long offset() {
    return offset;
  }

  /** The number of bytes. */
  public long length() {
    return length;
  }
}
