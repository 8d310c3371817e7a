package io.mkey4j.testkit;

import io.mkey4j.mlx5.internal.devx.Mlx5;
import io.mkey4j.verbs.internal.seam.Pd;
import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.nio.charset.StandardCharsets;
import java.util.List;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** The kernel's Soft-RoCE device. The kernel counts MRs per device: use one rig at a time. */
final class SoftRoceRig extends Rig {
  private static final String DEVICE = "rxe0";
  private static final Pattern MRS = Pattern.compile("\\bmr (\\d+)");

  private final long regions = kernelRegions();

  SoftRoceRig() {
    super("softroce");
  }

  @Override
  public boolean hasKsm() {
    return false;
  }

  // Each peer has one MR, for its bounce buffer.
  @Override
  public long liveRegions() {
    return kernelRegions() - regions - peerCount();
  }

  // There is no DevX to make one with.
  @Override
  public long liveKeys() {
    return 0;
  }

  @Override
  public long regionsCreated() {
    throw new UnsupportedOperationException("the kernel counts only the MRs that are live");
  }

  @Override
  Pd openPd() {
    return Mlx5.open(DEVICE, false);
  }

  @Override
  List<String> complaints() {
    return List.of();
  }

  private static long kernelRegions() {
    ProcessBuilder rdma = new ProcessBuilder("rdma", "resource", "show", DEVICE);
    try (InputStream output = rdma.redirectErrorStream(true).start().getInputStream()) {
      String text = new String(output.readAllBytes(), StandardCharsets.UTF_8);
      Matcher count = MRS.matcher(text);
      if (!count.find()) {
        throw new IllegalStateException(
            "%s is missing (rdma resource show: %s): run under testbed/softroce"
                .formatted(DEVICE, text.strip()));
      }
      return Long.parseLong(count.group(1));
    } catch (IOException e) {
      throw new UncheckedIOException("cannot run rdma, of the package iproute2", e);
    }
  }
}
