package io.mkey4j.sim.internal;

/** Firmware's no. Real syndromes are opaque; these are a hash of the rule that was broken. */
final class Refusal extends RuntimeException {
  private static final long serialVersionUID = 1;

  static final int BAD_OPCODE = 2;
  static final int BAD_PARAMETER = 3;
  static final int BAD_RESOURCE = 5;
  static final int BUSY = 6;
  static final int LIMIT = 8;
  static final int BAD_INDEX = 0xa;
  static final int NO_RESOURCES = 0xf;
  static final int BAD_INPUT_LENGTH = 0x50;
  static final int BAD_OUTPUT_LENGTH = 0x51;

  final int status;
  final int syndrome;

  Refusal(int status, String rule) {
    super(rule);
    this.status = status;
    this.syndrome = rule.hashCode() & 0xffffff;
  }

  static void require(boolean condition, int status, String rule) {
    if (!condition) {
      throw new Refusal(status, rule);
    }
  }
}
