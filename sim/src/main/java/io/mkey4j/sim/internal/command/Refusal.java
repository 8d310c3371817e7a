package io.mkey4j.sim.internal.command;

/** Firmware's no. Real syndromes are opaque; these are a hash of the rule that was broken. */
public final class Refusal extends RuntimeException {
  private static final long serialVersionUID = 1;

  public static final int BAD_OPCODE = 2;
  public static final int BAD_PARAMETER = 3;
  public static final int BAD_RESOURCE = 5;
  public static final int BUSY = 6;
  public static final int LIMIT = 8;
  public static final int BAD_INDEX = 0xa;
  public static final int NO_RESOURCES = 0xf;
  public static final int BAD_INPUT_LENGTH = 0x50;
  public static final int BAD_OUTPUT_LENGTH = 0x51;

  public final int status;
  public final int syndrome;

  public Refusal(int status, String rule) {
    super(rule);
    this.status = status;
    this.syndrome = rule.hashCode() & 0xffffff;
  }

  public static void require(boolean condition, int status, String rule) {
    if (!condition) {
      throw new Refusal(status, rule);
    }
  }
}
