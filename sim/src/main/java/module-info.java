/** A strict simulated ConnectX, for tests and for machines with no RDMA device. */
@org.jspecify.annotations.NullMarked
module io.mkey4j.sim {
  requires static org.jspecify;
  requires static com.google.errorprone.annotations;
  requires transitive io.mkey4j.verbs;
  requires io.mkey4j.mlx5;

  exports io.mkey4j.sim;

  provides io.mkey4j.verbs.internal.seam.Simulator with
      io.mkey4j.sim.internal.NamedSimulator;
}
