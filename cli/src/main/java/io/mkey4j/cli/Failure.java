package io.mkey4j.cli;

/** A command cannot go on, for a reason that its message gives in full. */
final class Failure extends RuntimeException {
  private static final long serialVersionUID = 1;

  Failure(String message) {
    super(message);
  }
}
