package io.mkey4j.cli;

import io.mkey4j.verbs.internal.Pd;
import io.mkey4j.verbs.internal.SystemFiles;
import java.nio.file.Path;

/** What stands behind a device's name, so that no figure passes for a card's when it is not. */
enum DeviceKind {
  HARDWARE("hardware", ""),
  SIMULATED("simulated", "the simulator: page faults are real, the card is not"),
  STAND_IN("stand-in", "the ConnectX stand-in: real libraries, no card"),
  SOFT_ROCE("Soft-RoCE", "Soft-RoCE: the kernel's RDMA in software");

  private static final int SOFT_ROCE_VENDOR = 0xffffff;

  final String label;
  private final String description;

  DeviceKind(String label, String description) {
    this.label = label;
    this.description = description;
  }

  /** The kind of a device that libibverbs lists. */
  static DeviceKind of(Pd pd) {
    if (isStandIn(pd.deviceName())) {
      return STAND_IN;
    }
    return pd.attributes().vendorId() == SOFT_ROCE_VENDOR ? SOFT_ROCE : HARDWARE;
  }

  static boolean isStandIn(String device) {
    String sysfs = System.getenv().getOrDefault("SYSFS_PATH", "/sys");
    Path board = Path.of(sysfs, "class/infiniband", device, "board_id");
    return SystemFiles.lines(board).contains("STANDIN");
  }

  String describe(String device) {
    return this == HARDWARE ? device : device + " (" + description + ")";
  }

  String qualify(String figure) {
    return this == HARDWARE ? figure : figure + " (" + label + ")";
  }
}
