package io.mkey4j.verbs.internal.seam;

import io.mkey4j.verbs.internal.util.SystemFiles;
import java.nio.file.Path;

/** What stands behind a device's name, so that no figure passes for a card's when it is not. */
public enum DeviceKind {
  HARDWARE("hardware", ""),
  SIMULATED("simulated", "the simulator: page faults are real, the card is not"),
  STAND_IN("stand-in", "the ConnectX stand-in: real libraries, no card"),
  SOFT_ROCE("Soft-RoCE", "Soft-RoCE: the kernel's RDMA in software");

  private static final int SOFT_ROCE_VENDOR = 0xffffff;

  private final String label;
  private final String description;

  DeviceKind(String label, String description) {
    this.label = label;
    this.description = description;
  }

  public static DeviceKind of(Pd pd) {
    if (pd instanceof WorkQueue.Source) {
      return SIMULATED;
    }
    if (isStandIn(pd.deviceName())) {
      return STAND_IN;
    }
    return pd.attributes().vendorId() == SOFT_ROCE_VENDOR ? SOFT_ROCE : HARDWARE;
  }

  public static boolean isStandIn(String device) {
    Path board = SystemFiles.sysfs("class/infiniband", device, "board_id");
    return SystemFiles.lines(board).contains("STANDIN");
  }

  public String label() {
    return label;
  }

  public String describe(String device) {
    return this == HARDWARE ? device : device + " (" + description + ")";
  }

  public String qualify(String figure) {
    return this == HARDWARE ? figure : figure + " (" + label + ")";
  }
}
