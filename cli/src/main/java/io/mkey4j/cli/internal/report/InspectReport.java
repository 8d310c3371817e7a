package io.mkey4j.cli.internal.report;

import com.google.gson.JsonArray;
import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import io.mkey4j.cli.internal.device.Sizes;
import io.mkey4j.verbs.internal.util.Text;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Function;
import java.util.stream.Stream;

/** What {@code inspect} prints. */
public record InspectReport(long pid, JsonArray domains) implements Report {
  @Override
  public String text() {
    List<String> lines = new ArrayList<>();
    for (JsonObject domain : objects(domains)) {
      lines.add(
          "%s in process %s: %s pinned in %s regions, %s indirect keys"
              .formatted(
                  text(domain, "device"),
                  pid,
                  size(domain, "pinned_bytes"),
                  text(domain, "regions"),
                  text(domain, "keys")));
      section(
          lines,
          "budget",
          objects(domain.getAsJsonArray("budget")).stream().map(InspectReport::limit));
      section(
          lines,
          "holders",
          objects(domain.getAsJsonArray("holders")).stream()
              .map(
                  holder ->
                      "%10s  %-12s %s (%s)"
                          .formatted(
                              size(holder, "bytes"),
                              text(holder, "kind"),
                              text(holder, "name"),
                              text(holder, "count"))));
      section(
          lines,
          "calls under way",
          objects(domain.getAsJsonArray("calls")).stream()
              .map(
                  call ->
                      "%7s ms  %-12s %s, %s, on %s"
                          .formatted(
                              text(call, "age_millis"),
                              text(call, "kind"),
                              text(call, "subject"),
                              size(call, "bytes"),
                              text(call, "thread"))));
      section(
          lines,
          "fallbacks",
          domain.getAsJsonObject("fallbacks").entrySet().stream()
              .map(each -> "%10s  %s".formatted(each.getValue(), Text.oneLine(each.getKey()))));
    }
    return domains.isEmpty()
        ? "process " + pid + " has no open key domain"
        : String.join(System.lineSeparator(), lines);
  }

  @Override
  public JsonObject json() {
    JsonObject all = new JsonObject();
    all.addProperty("pid", pid);
    all.add("domains", domains);
    return all;
  }

  private static String limit(JsonObject limit) {
    Function<String, String> amount =
        field -> text(limit, "name").equals("mappings") ? text(limit, field) : size(limit, field);
    return "%-10s  %s held%s"
        .formatted(
            text(limit, "name"),
            amount.apply("held"),
            limit.get("size").getAsLong() == Long.MAX_VALUE
                ? ", with no limit"
                : " of %s, with room for %s".formatted(amount.apply("size"), amount.apply("room")));
  }

  private static void section(List<String> lines, String title, Stream<String> rows) {
    List<String> all = rows.map(row -> "    " + row).toList();
    lines.add("  " + title + (all.isEmpty() ? ": none" : ""));
    lines.addAll(all);
  }

  private static List<JsonObject> objects(JsonArray array) {
    return array.asList().stream().map(JsonElement::getAsJsonObject).toList();
  }

  private static String text(JsonObject object, String field) {
    return Text.oneLine(object.get(field).getAsString());
  }

  private static String size(JsonObject object, String field) {
    return Sizes.format(object.get(field).getAsLong());
  }
}
