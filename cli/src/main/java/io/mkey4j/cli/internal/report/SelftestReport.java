package io.mkey4j.cli.internal.report;

import com.google.gson.GsonBuilder;
import com.google.gson.JsonArray;
import com.google.gson.JsonObject;
import io.mkey4j.cli.internal.device.Failure;
import io.mkey4j.cli.internal.selftest.InferredRule;
import io.mkey4j.cli.internal.selftest.Outcome;
import io.mkey4j.verbs.internal.util.Text;
import java.io.IOException;
import java.io.Writer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.EnumMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import javax.xml.stream.XMLOutputFactory;
import javax.xml.stream.XMLStreamException;
import javax.xml.stream.XMLStreamWriter;

/** What {@code selftest} found, and on what. */
public record SelftestReport(Map<String, String> environment, List<Outcome> outcomes)
    implements Report {
  long count(Outcome.Status status) {
    return outcomes.stream().filter(each -> each.status() == status).count();
  }

  @Override
  public String text() {
    List<String> lines = new ArrayList<>();
    environment.forEach(
        (name, value) -> lines.add("%-12s %s".formatted(name, Text.oneLine(value))));
    lines.add("");
    for (Outcome each : outcomes) {
      lines.add("%-8s %-33s %s".formatted(each.word(), each.name(), each.detail()));
      if (!each.evidence().isEmpty()) {
        lines.add("         " + each.evidence());
      }
    }
    lines.add("");
    Map<InferredRule.Verdict, List<String>> rules = new EnumMap<>(InferredRule.Verdict.class);
    for (InferredRule.Finding finding : InferredRule.judge(environment, outcomes)) {
      rules
          .computeIfAbsent(finding.verdict(), unused -> new ArrayList<>())
          .add(finding.rule().name());
    }
    rules.forEach(
        (verdict, names) -> lines.add("rules %s: %s".formatted(verdict, String.join(", ", names))));
    if (!isOfCard()) {
      lines.add("This device is not a card, so the run settles no rule for one.");
    }
    lines.add("");
    lines.add(
        "%s passed, %s failed, %s skipped"
            .formatted(
                count(Outcome.Status.PASSED),
                count(Outcome.Status.FAILED),
                count(Outcome.Status.SKIPPED)));
    return String.join(System.lineSeparator(), lines);
  }

  @Override
  public JsonObject json() {
    JsonObject json = new JsonObject();
    environment.forEach(json::addProperty);
    json.addProperty("passed", count(Outcome.Status.FAILED) == 0);
    JsonArray checks = new JsonArray();
    for (Outcome each : outcomes) {
      JsonObject check = new JsonObject();
      check.addProperty("name", each.name());
      check.addProperty("status", each.word());
      check.addProperty("detail", each.detail());
      if (!each.command().isEmpty()) {
        check.addProperty("command", each.command());
        check.addProperty("syndrome", "0x" + Integer.toHexString(each.syndrome()));
      }
      checks.add(check);
    }
    json.add("checks", checks);
    json.addProperty("rules_are_of_a_card", isOfCard());
    JsonArray rules = new JsonArray();
    for (InferredRule.Finding finding : InferredRule.judge(environment, outcomes)) {
      JsonObject rule = new JsonObject();
      rule.addProperty("name", finding.rule().name());
      rule.addProperty("rule", finding.rule().statement());
      rule.addProperty("verdict", finding.verdict().toString());
      rule.addProperty("why", finding.why());
      rules.add(rule);
    }
    json.add("rules", rules);
    return json;
  }

  /** Writes {@link #json}, with the host's own report within it. */
  public void writeWith(InfoReport host, Path file) {
    JsonObject json = json();
    json.add("info", host.json());
    try {
      Files.writeString(
          file,
          new GsonBuilder().setPrettyPrinting().disableHtmlEscaping().create().toJson(json) + "\n");
    } catch (IOException e) {
      throw new Failure("cannot write " + Text.oneLine(file + ": " + e));
    }
  }

  private boolean isOfCard() {
    return "hardware".equals(environment.get("device_kind"));
  }

  public void writeJunit(Path file) {
    try (Writer out = Files.newBufferedWriter(file)) {
      XMLStreamWriter xml = XMLOutputFactory.newDefaultFactory().createXMLStreamWriter(out);
      xml.writeStartDocument("UTF-8", "1.0");
      xml.writeStartElement("testsuite");
      xml.writeAttribute("name", "mkey4j selftest");
      xml.writeAttribute("tests", String.valueOf(outcomes.size()));
      xml.writeAttribute("failures", String.valueOf(count(Outcome.Status.FAILED)));
      xml.writeAttribute("skipped", String.valueOf(count(Outcome.Status.SKIPPED)));
      xml.writeStartElement("properties");
      for (Map.Entry<String, String> entry : environment.entrySet()) {
        xml.writeEmptyElement("property");
        xml.writeAttribute("name", entry.getKey());
        xml.writeAttribute("value", Text.oneLine(entry.getValue()));
      }
      xml.writeEndElement();
      for (Outcome each : outcomes) {
        xml.writeStartElement("testcase");
        xml.writeAttribute("classname", "selftest");
        xml.writeAttribute("name", each.name());
        xml.writeAttribute("time", String.format(Locale.ROOT, "%.3f", each.seconds()));
        if (each.status() != Outcome.Status.PASSED) {
          xml.writeStartElement(each.status() == Outcome.Status.FAILED ? "failure" : "skipped");
          xml.writeAttribute("message", each.detail());
          xml.writeCharacters(each.evidence());
          xml.writeEndElement();
        }
        xml.writeEndElement();
      }
      xml.writeEndDocument();
      xml.close();
    } catch (IOException | XMLStreamException e) {
      throw new Failure("cannot write " + Text.oneLine(file + ": " + e));
    }
  }
}
