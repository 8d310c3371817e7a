package io.mkey4j.cli.internal.selftest;

/** The device cannot do a check. */
final class Skip extends RuntimeException {
  private static final long serialVersionUID = 1;

  /** Whether a device that has the check's feature may still lack this. */
  final boolean optional;

  Skip(String reason, boolean optional) {
    super(reason);
    this.optional = optional;
  }
}
