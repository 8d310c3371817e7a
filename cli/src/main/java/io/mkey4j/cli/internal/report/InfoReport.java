package io.mkey4j.cli.internal.report;

import com.google.gson.JsonArray;
import com.google.gson.JsonObject;
import io.mkey4j.cli.internal.device.Sizes;
import io.mkey4j.ksm.Budget;
import io.mkey4j.ksm.Feature;
import io.mkey4j.ksm.Features;
import io.mkey4j.ksm.KeyKind;
import io.mkey4j.ksm.Probe;
import io.mkey4j.verbs.internal.seam.DeviceKind;
import java.net.InetAddress;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Optional;
import java.util.function.BiConsumer;
import java.util.function.LongFunction;

/** What {@code info} prints. */
public record InfoReport(Features features) implements Report {
  private static final String ROW = "%-8s %-9s %-9s %-7s %s";

  @Override
  public String text() {
    List<String> lines = new ArrayList<>(List.of("mkey4j " + Features.version(), ""));
    lines.add(ROW.formatted("feature", "built in", "loadable", "usable", "library"));
    for (Feature feature : features.all()) {
      lines.add(
          ROW.formatted(
              feature.name(),
              yesNo(feature.builtIn()),
              yesNo(feature.loadable()),
              yesNo(feature.usable()),
              feature.library().map(Path::toString).orElse("-")));
    }
    lines.add("");
    lines.addAll(reasons());
    for (Probe.Device device : features.rdma().devices()) {
      lines.addAll(describe(device));
      lines.add("");
    }
    lines.add("memlock     " + memlock());
    features
        .budget()
        .ifPresent(
            budget -> {
              lines.add("memory      " + describe(budget.memory(), Sizes::format));
              lines.add("mappings    " + describe(budget.mappings(), Long::toString));
            });
    lines.add("huge pages  " + features.hugePageMode().orElse("unknown"));
    lines.add(
        "watching    "
            + features
                .watchObstacle()
                .map(why -> "no: " + why)
                .orElse("yes: cache.policy=watched works"));
    return String.join(System.lineSeparator(), lines);
  }

  @Override
  public JsonObject json() {
    JsonObject json = new JsonObject();
    json.addProperty("version", Features.version());
    JsonObject byName = new JsonObject();
    features.all().forEach(feature -> byName.add(feature.name(), toJson(feature)));
    json.add("features", byName);
    JsonArray devices = new JsonArray();
    features.rdma().devices().forEach(device -> devices.add(toJson(device)));
    json.add("devices", devices);
    features.memlockLimit().ifPresent(limit -> json.add("memlock", memlockJson(limit)));
    features.budget().ifPresent(budget -> json.add("budget", toJson(budget)));
    features.hugePageMode().ifPresent(mode -> json.addProperty("huge_pages", mode));
    JsonObject watching = new JsonObject();
    Optional<String> obstacle = features.watchObstacle();
    watching.addProperty("usable", obstacle.isEmpty());
    obstacle.ifPresent(why -> watching.addProperty("reason", why));
    json.add("watching", watching);
    return json;
  }

  // With no device, several features have one reason.
  private List<String> reasons() {
    Map<String, List<String>> byReason = new LinkedHashMap<>();
    for (Feature feature : features.all()) {
      feature
          .reason()
          .ifPresent(
              why -> byReason.computeIfAbsent(why, k -> new ArrayList<>()).add(feature.name()));
    }
    List<String> lines = new ArrayList<>();
    byReason.forEach((why, names) -> lines.add(String.join(", ", names) + ": " + why));
    if (!lines.isEmpty()) {
      lines.add("");
    }
    return lines;
  }

  private static List<String> describe(Probe.Device device) {
    List<String> lines = new ArrayList<>(List.of(device.explain()));
    if (device.usable()) {
      BiConsumer<String, Object> row =
          (name, value) -> lines.add("  %-20s%s".formatted(name, value));
      if (DeviceKind.isStandIn(device.name())) {
        row.accept("device", DeviceKind.STAND_IN.describe(device.name()));
      }
      row.accept("firmware", device.firmware());
      row.accept(
          "NUMA node", device.numaNode().isPresent() ? device.numaNode().getAsInt() : "none");
      for (Probe.Port port : device.ports()) {
        row.accept(
            "port " + port.number(),
            (port.active()
                    ? "up, "
                        + port.connectObstacle()
                            .map(why -> "cannot connect: " + why)
                            .orElse("connects")
                    : "down")
                + (port.addresses().isEmpty() ? "" : "; " + String.join(", ", addresses(port))));
      }
      device.limits().forEach((name, n) -> row.accept(name, n == Long.MAX_VALUE ? "unlimited" : n));
      for (KeyKind kind : KeyKind.values()) {
        row.accept(
            word(kind) + " keys",
            device.missingCapability(kind).map(why -> "no: " + why).orElse("yes"));
      }
    }
    return lines;
  }

  private static String describe(Budget.Limit limit, LongFunction<String> format) {
    return limit.size() == Long.MAX_VALUE
        ? "unknown"
        : "room for %s of %s (%s)"
            .formatted(format.apply(limit.room()), format.apply(limit.size()), limit.name());
  }

  private static JsonObject toJson(Budget budget) {
    JsonObject json = new JsonObject();
    json.add("memory", toJson(budget.memory()));
    json.add("memlock", toJson(budget.memlock()));
    json.add("mappings", toJson(budget.mappings()));
    return json;
  }

  private static JsonObject toJson(Budget.Limit limit) {
    JsonObject json = new JsonObject();
    json.addProperty("name", limit.name());
    if (limit.size() != Long.MAX_VALUE) {
      json.addProperty("size", limit.size());
      json.addProperty("room", limit.room());
    }
    return json;
  }

  private String memlock() {
    if (features.memlockLimit().isEmpty()) {
      return "unknown";
    }
    long limit = features.memlockLimit().getAsLong();
    return (limit == Long.MAX_VALUE ? "unlimited" : Sizes.format(limit))
        + (features.memlockLifted() ? ", lifted by CAP_IPC_LOCK" : "");
  }

  private JsonObject memlockJson(long limit) {
    JsonObject json = new JsonObject();
    json.addProperty("unlimited", limit == Long.MAX_VALUE);
    if (limit != Long.MAX_VALUE) {
      json.addProperty("bytes", limit);
    }
    json.addProperty("cap_ipc_lock", features.memlockLifted());
    return json;
  }

  private static JsonObject toJson(Feature feature) {
    JsonObject json = new JsonObject();
    json.addProperty("built_in", feature.builtIn());
    json.addProperty("loadable", feature.loadable());
    json.addProperty("usable", feature.usable());
    feature.library().ifPresent(file -> json.addProperty("library", file.toString()));
    feature.reason().ifPresent(why -> json.addProperty("reason", why));
    return json;
  }

  private static JsonObject toJson(Probe.Device device) {
    JsonObject json = new JsonObject();
    json.addProperty("name", device.name());
    json.addProperty("usable", device.usable());
    if (!device.usable()) {
      json.addProperty("reason", device.explain());
      return json;
    }
    json.addProperty("stand_in", DeviceKind.isStandIn(device.name()));
    json.addProperty("firmware", device.firmware());
    json.addProperty("ksm", device.ksm());
    JsonArray ports = new JsonArray();
    device.activePorts().forEach(ports::add);
    json.add("active_ports", ports);
    device.numaNode().ifPresent(node -> json.addProperty("numa_node", node));
    JsonArray details = new JsonArray();
    device.ports().forEach(port -> details.add(toJson(port)));
    json.add("ports", details);
    JsonObject limits = new JsonObject();
    device.limits().forEach(limits::addProperty);
    json.add("limits", limits);
    JsonArray supported = new JsonArray();
    JsonObject unsupported = new JsonObject();
    for (KeyKind kind : KeyKind.values()) {
      device
          .missingCapability(kind)
          .ifPresentOrElse(
              why -> unsupported.addProperty(word(kind), why), () -> supported.add(word(kind)));
    }
    json.add("key_kinds", supported);
    json.add("unsupported", unsupported);
    return json;
  }

  private static JsonObject toJson(Probe.Port port) {
    JsonObject json = new JsonObject();
    json.addProperty("number", port.number());
    json.addProperty("active", port.active());
    JsonArray addresses = new JsonArray();
    addresses(port).forEach(addresses::add);
    json.add("addresses", addresses);
    json.addProperty("connects", port.connectObstacle().isEmpty());
    port.connectObstacle().ifPresent(why -> json.addProperty("reason", why));
    return json;
  }

  private static List<String> addresses(Probe.Port port) {
    return port.addresses().stream().map(InetAddress::getHostAddress).toList();
  }

  private static String word(KeyKind kind) {
    return kind.name().toLowerCase(Locale.ROOT);
  }

  private static String yesNo(boolean fact) {
    return fact ? "yes" : "no";
  }
}
