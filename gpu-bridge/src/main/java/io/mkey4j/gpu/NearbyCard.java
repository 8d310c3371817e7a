package io.mkey4j.gpu;

/** An RDMA device, and how far it is from a GPU. Immutable. */
public interface NearbyCard {
  /** What lies between the two, nearest first. */
  enum Distance {
    /** At most one PCIe switch. */
    SWITCH,
    /** Several PCIe switches, but no host bridge. */
    SWITCHES,
    /** A host bridge, within one NUMA node. */
    HOST_BRIDGE,
    /** The link between NUMA nodes. */
    SYSTEM,
    /** One of them has no PCI address that sysfs shows. */
    UNKNOWN
  }

  /** The name to give {@link io.mkey4j.ksm.KeyDomain#open(String)}. */
  String device();

  /** How far it is. */
  Distance distance();
}
