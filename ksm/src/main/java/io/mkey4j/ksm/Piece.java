package io.mkey4j.ksm;

import io.mkey4j.verbs.internal.util.Ranges;

/** Part of a registration, for {@link KeyDomain#gather}. Immutable. */
public final class Piece {
  private final Registration registration;
  private final long offset;
  private final long length;

  private Piece(Registration registration, long offset, long length) {
    this.registration = registration;
    this.offset = offset;
    this.length = length;
  }

  /**
   * {@code length} bytes from {@code offset}.
   *
   * @throws IllegalArgumentException if they are none, or not all within the registration
   */
  public static Piece of(Registration registration, long offset, long length) {
    Ranges.checkPart(offset, length, registration.length());
    return new Piece(registration, offset, length);
  }

  /** All of a registration. */
  public static Piece of(Registration registration) {
    return of(registration, 0, registration.length());
  }

  /** What it is part of. */
  public Registration registration() {
    return registration;
  }

  /** Where in the registration it starts. */
  public long offset() {
    return offset;
  }

  /** The number of bytes. */
  public long length() {
    return length;
  }
}
