package io.mkey4j.cli.internal.device;

/** A command cannot go on, for a reason that its message gives in full. */
public final class Failure extends RuntimeException {
  private static final long serialVersionUID = 1;

  public Failure(String message) {
    super(message);
  }
}
