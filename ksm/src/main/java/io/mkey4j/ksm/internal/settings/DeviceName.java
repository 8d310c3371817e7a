package io.mkey4j.ksm.internal.settings;

import java.util.List;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/**
 * A device as a user names it: {@code mlx5_0}, or {@code mlx5_0:1} as for UCX. Keys belong to the
 * whole device, so the port only says whose link matters.
 *
 * @param port 0 for any
 */
public record DeviceName(String device, int port) {
  private static final Pattern WITH_PORT = Pattern.compile("(.+):0*([1-9]\\d{0,8})");

  public static DeviceName parse(String text) {
    Matcher parts = WITH_PORT.matcher(text);
    return parts.matches()
        ? new DeviceName(parts.group(1), Integer.parseInt(parts.group(2)))
        : new DeviceName(text, 0);
  }

  public boolean isUpAmong(List<Integer> activePorts) {
    return port == 0 ? !activePorts.isEmpty() : activePorts.contains(port);
  }
}
