package io.mkey4j.spark;

/** Nothing is wrong with the blocks as far as is known, but RDMA cannot fetch them. */
final class Unavailable extends Exception {
  private static final long serialVersionUID = 1;

  final Fallbacks.Kind kind;

  Unavailable(Fallbacks.Kind kind, String why) {
    super(why);
    this.kind = kind;
  }
}
