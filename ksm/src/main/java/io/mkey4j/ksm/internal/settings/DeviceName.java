package io.mkey4j.ksm.internal.settings;

import io.mkey4j.verbs.internal.seam.PathOptions;
import java.net.InetAddress;
import java.net.UnknownHostException;
import java.util.List;
import java.util.Optional;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/**
 * A device as a user names it: {@code mlx5_0}, or {@code mlx5_0:1} as for UCX.
 *
 * @param port {@link PathOptions#AUTO} for any
 * @param address by which it was found, if it was
 */
public record DeviceName(String device, int port, @Nullable InetAddress address) {
  private static final Pattern WITH_PORT = Pattern.compile("(.+):0*([1-9]\\d{0,8})");
  private static final String OCTET = "(25[0-5]|2[0-4]\\d|1?\\d?\\d)";
  private static final Pattern IPV4 = Pattern.compile("(" + OCTET + "\\.){3}" + OCTET);
  private static final Pattern IPV6 =
      Pattern.compile(
          "\\[?(\\p{XDigit}{0,4}:[\\p{XDigit}:.]{0,45}:[\\p{XDigit}.]{0,15})(%[^\\]]+)?]?");

  public static DeviceName parse(String text) {
    Matcher parts = WITH_PORT.matcher(text);
    return parts.matches()
        ? new DeviceName(parts.group(1), Integer.parseInt(parts.group(2)), null)
        : new DeviceName(text, PathOptions.AUTO, null);
  }

  /** The IP address that the text is, if any. No name is looked up. */
  public static Optional<InetAddress> asAddress(String text) {
    Matcher version6 = IPV6.matcher(text);
    try {
      return version6.matches()
          ? Optional.of(InetAddress.getByName("[" + version6.group(1) + "]"))
          : IPV4.matcher(text).matches()
              ? Optional.of(InetAddress.getByName(text))
              : Optional.empty();
    } catch (UnknownHostException malformed) {
      return Optional.empty();
    }
  }

  public boolean isUpAmong(List<Integer> activePorts) {
    return port == PathOptions.AUTO ? !activePorts.isEmpty() : activePorts.contains(port);
  }
}
