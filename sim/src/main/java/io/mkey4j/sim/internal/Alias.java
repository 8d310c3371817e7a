package io.mkey4j.sim.internal;

/** An imported key. It holds nothing: the exporter is free to revoke. */
final class Alias extends Key {
  final ListKey target;

  Alias(SimPd pd, ListKey target) {
    super(pd, target.access, target.start, target.length);
    this.target = target;
  }

  @Override
  int depth() {
    return target.depth() + 1;
  }
}
