package io.mkey4j.cli.internal.report;

import com.google.gson.JsonArray;
import com.google.gson.JsonObject;
import io.mkey4j.ksm.internal.settings.Setting;
import io.mkey4j.ksm.internal.settings.SettingValues;
import io.mkey4j.verbs.internal.util.Text;
import java.util.ArrayList;
import java.util.List;

/** What {@code params} prints. */
public record ParamsReport(SettingValues values) implements Report {
  @Override
  public String text() {
    List<String> lines = new ArrayList<>();
    for (Setting<?> setting : values.declared()) {
      lines.add(setting.name() + " = " + Text.oneLine(values.text(setting)));
      lines.add("    " + setting.help());
      lines.add("    source   " + values.source(setting));
      lines.add("    default  " + setting.defaultText());
      for (Setting.Synonym synonym : setting.synonyms()) {
        lines.add("    synonym  " + synonym.name() + (synonym.deprecated() ? " (deprecated)" : ""));
      }
    }
    return String.join(System.lineSeparator(), lines);
  }

  @Override
  public JsonObject json() {
    JsonObject all = new JsonObject();
    for (Setting<?> setting : values.declared()) {
      JsonArray synonyms = new JsonArray();
      for (Setting.Synonym synonym : setting.synonyms()) {
        JsonObject entry = new JsonObject();
        entry.addProperty("name", synonym.name());
        entry.addProperty("deprecated", synonym.deprecated());
        synonyms.add(entry);
      }
      JsonObject one = new JsonObject();
      one.addProperty("value", values.text(setting));
      one.addProperty("source", values.source(setting));
      one.addProperty("default", setting.defaultText());
      one.addProperty("help", setting.help());
      one.add("synonyms", synonyms);
      all.add(setting.name(), one);
    }
    return all;
  }
}
