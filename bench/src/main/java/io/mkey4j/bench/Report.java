package io.mkey4j.bench;

import static java.util.Objects.requireNonNull;

import com.google.gson.GsonBuilder;
import com.google.gson.JsonObject;
import io.mkey4j.ksm.Features;
import io.mkey4j.verbs.internal.seam.DeviceKind;
import io.mkey4j.verbs.internal.seam.Pd;
import io.mkey4j.verbs.internal.util.SystemFiles;
import java.io.IOException;
import java.io.InputStream;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.LocalDate;
import java.time.ZoneOffset;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/** Names what the figures were taken on, and writes them as JSON and as one self-contained page. */
final class Report {
  private static final String CHARTS =
      "/META-INF/resources/webjars/echarts/5.3.1/dist/echarts.common.min.js";

  private final String device;
  private final DeviceKind kind;
  private final Map<String, String> machine = new LinkedHashMap<>();

  Report(Pd pd) {
    device = pd.deviceName();
    kind = DeviceKind.of(pd);
    if (kind == DeviceKind.SOFT_ROCE) {
      throw new IllegalArgumentException(
          device + " is Soft-RoCE, whose times say nothing about a card");
    }
    machine.put("date", LocalDate.now(ZoneOffset.UTC).toString());
    machine.put("device", kind.describe(device) + ", firmware " + pd.attributes().firmware());
    machine.put(
        "gpu",
        System.getenv("GPU_STANDIN_DIR") == null ? "this machine's, if any" : "stand-in drivers");
    machine.put(
        "processor",
        Runtime.getRuntime().availableProcessors()
            + " x "
            + SystemFiles.lines(Path.of("/proc/cpuinfo")).stream()
                .filter(line -> line.startsWith("model name"))
                .map(line -> line.substring(line.indexOf(':') + 1).strip())
                .findFirst()
                .orElse(System.getProperty("os.arch")));
    machine.put("kernel", System.getProperty("os.version"));
    machine.put(
        "huge pages",
        String.join("", SystemFiles.lines(Path.of("/sys/kernel/mm/transparent_hugepage/enabled"))));
    machine.put(
        "memlock",
        pd.memlock()
            + (kind == DeviceKind.STAND_IN && pd.memlock().applies()
                ? ": beyond it the stand-in faults pages in without pinning them"
                : ""));
    machine.put("java", System.getProperty("java.vm.name") + " " + Runtime.version());
    machine.put("mkey4j", Features.version());
  }

  String device() {
    return device;
  }

  String heading() {
    return "mkey4j on "
        + kind.describe(device)
        + (System.getenv().getOrDefault("STANDIN_COSTS", "0").equals("0")
            ? ""
            : ", with a model of a card's costs");
  }

  void write(List<Comparison> results, Path folder) throws IOException {
    // Gson's default escaping keeps the text safe inside a script element.
    var gson = new GsonBuilder().setPrettyPrinting().create();
    JsonObject json = new JsonObject();
    json.addProperty("heading", heading());
    json.addProperty("rig", kind.label());
    json.add("machine", gson.toJsonTree(machine));
    json.add("comparisons", gson.toJsonTree(results.stream().map(Comparison::json).toList()));
    String data = gson.toJson(json);
    Files.writeString(folder.resolve("report.json"), data + "\n");
    Files.writeString(
        folder.resolve("report.html"),
        resource("/report.html").replace("/*DATA*/", data).replace("/*CHARTS*/", resource(CHARTS)));
  }

  private static String resource(String name) throws IOException {
    try (InputStream in = requireNonNull(Report.class.getResourceAsStream(name), name)) {
      return new String(in.readAllBytes(), StandardCharsets.UTF_8);
    }
  }
}
