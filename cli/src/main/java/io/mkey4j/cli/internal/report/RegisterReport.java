package io.mkey4j.cli.internal.report;

import com.google.gson.JsonArray;
import com.google.gson.JsonObject;
import io.mkey4j.cli.internal.device.Sizes;
import io.mkey4j.cli.internal.selftest.ByteCheck;
import io.mkey4j.ksm.Phase;
import io.mkey4j.ksm.Plan;
import io.mkey4j.verbs.internal.os.Libc;
import io.mkey4j.verbs.internal.seam.DeviceKind;
import java.time.Duration;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;

/** What {@code register} found. {@code total} is the whole call, and excludes the release. */
public record RegisterReport(
    String device,
    DeviceKind kind,
    String memory,
    long address,
    long size,
    Plan plan,
    Duration total,
    Duration release,
    ByteCheck bytes)
    implements Report {

  @Override
  public String text() {
    List<Plan.Chunk> chunks = plan.chunks();
    long largest = chunks.stream().mapToLong(Plan.Chunk::length).max().orElseThrow();
    List<String> lines = new ArrayList<>();
    lines.add(line("device", kind.describe(device)));
    lines.add(line("memory", "%s of %s at 0x%x".formatted(Sizes.format(size), memory, address)));
    lines.add(line("strategy", plan.strategy().toString()));
    plan.explain().lines().forEach(why -> lines.add(line("why", why)));
    lines.add(
        line(
            "chunks",
            chunks.size() + (chunks.size() == 1 ? " of " : " of up to ") + Sizes.format(largest)));
    ChunkPicture.draw(chunks).forEach(row -> lines.add(line("", row)));
    times().forEach((phase, time) -> lines.add(line(phase, time.isZero() ? "-" : millis(time))));
    lines.add(
        line(
            "speed",
            kind.qualify(
                String.format(
                    Locale.ROOT, "%.2f GiB/s, registered in %s", gibPerSecond(), millis(total)))));
    lines.add(line("bytes", lowerCase(bytes.status()).replace('_', ' ') + ": " + bytes.detail()));
    return String.join("\n", lines);
  }

  @Override
  public JsonObject json() {
    JsonObject json = new JsonObject();
    json.addProperty("device", device);
    json.addProperty("device_kind", lowerCase(kind));
    json.addProperty("memory", memory);
    json.addProperty("address", "0x" + Long.toHexString(address));
    json.addProperty("size", size);
    json.addProperty("page_size", Libc.pageSize());
    json.addProperty("strategy", plan.strategy().toString());
    json.addProperty("why", plan.explain());

    JsonArray chunks = new JsonArray();
    for (Plan.Chunk chunk : plan.chunks()) {
      JsonObject entry = new JsonObject();
      entry.addProperty("offset", chunk.address() - address);
      entry.addProperty("length", chunk.length());
      entry.addProperty("thread", chunk.worker());
      chunks.add(entry);
    }
    json.add("chunks", chunks);

    JsonObject nanos = new JsonObject();
    times().forEach((phase, time) -> nanos.addProperty(phase, time.toNanos()));
    nanos.addProperty("register", total.toNanos());
    json.add("nanoseconds", nanos);
    json.addProperty("gib_per_second", gibPerSecond());

    JsonObject check = new JsonObject();
    check.addProperty("status", lowerCase(bytes.status()));
    check.addProperty("detail", bytes.detail());
    json.add("bytes", check);
    return json;
  }

  private Map<String, Duration> times() {
    Map<String, Duration> times = new LinkedHashMap<>();
    for (Phase phase : Phase.values()) {
      times.put(lowerCase(phase), plan.time(phase));
    }
    times.put("release", release);
    return times;
  }

  private double gibPerSecond() {
    return (double) size / Sizes.GIB / (total.toNanos() / 1e9);
  }

  private static String line(String name, String value) {
    return "%-9s %s".formatted(name, value);
  }

  private static String millis(Duration time) {
    return String.format(Locale.ROOT, "%.2f ms", time.toNanos() / 1e6);
  }

  private static String lowerCase(Enum<?> value) {
    return value.name().toLowerCase(Locale.ROOT);
  }
}
