package io.mkey4j.ksm.internal.settings;

import io.mkey4j.ksm.Settings;
import java.util.Collections;
import java.util.Comparator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** The declared settings, found by any of their names. Safe across threads. */
final class Declarations {
  /** One of a setting's names. Rank 0 is its own, and the synonyms follow in order. */
  record Name(String text, Setting<?> setting, int rank, boolean deprecated) {}

  private static final Logger LOG = LoggerFactory.getLogger(Settings.class);

  static final Declarations SYSTEM =
      new Declarations(
          Stream.concat(
                  CoreSettings.ALL.stream(),
                  Components.all().stream().flatMap(found -> found.settings().stream()))
              .toList());

  private final List<Setting<?>> settings;
  private final Map<String, Name> names = new LinkedHashMap<>();
  private final Set<String> warned = ConcurrentHashMap.newKeySet();

  Declarations(List<Setting<?>> settings) {
    this.settings = settings;
    CoreSettings.RETIRED.forEach(retired -> add(new Name(retired.name(), retired, 0, true)));
    for (Setting<?> setting : settings) {
      int rank = 0;
      add(new Name(setting.name(), setting, rank, false));
      for (Setting.Synonym synonym : setting.synonyms()) {
        add(new Name(synonym.name(), setting, ++rank, synonym.deprecated()));
      }
    }
  }

  List<Setting<?>> settings() {
    return settings;
  }

  /** Warns of a deprecated name, once, and of an unknown one, for which it returns null. */
  @Nullable Name find(Assignment assignment, Warnings warnings) {
    String key = InputCleanup.key(assignment.name());
    Name name = names.get(key);
    if (name == null) {
      warnings.add(
          () ->
              "unknown setting %s, from %s, is ignored: %s"
                  .formatted(
                      InputCleanup.shown(assignment.name()),
                      assignment.source(),
                      hint(InputCleanup.shown(key))));
    } else if (name.deprecated() && warned.add(key)) {
      LOG.warn(
          "{}, from {}, is deprecated: {}",
          name.text(),
          assignment.source(),
          name.rank() == 0
              ? "it has no effect, because " + name.setting().help()
              : "use " + name.setting().name());
    }
    return name;
  }

  Setting<?> require(String text) {
    String key = InputCleanup.key(text);
    Name name = names.get(key);
    if (name == null) {
      throw new IllegalArgumentException(
          "unknown setting %s: %s"
              .formatted(InputCleanup.shown(text), hint(InputCleanup.shown(key))));
    }
    return name.setting();
  }

  private void add(Name name) {
    if (names.put(InputCleanup.key(name.text()), name) != null) {
      throw new IllegalStateException("the setting " + name.text() + " is declared twice");
    }
  }

  private String hint(String key) {
    if ((key.startsWith("gpu_") || key.contains("accelerator_rocm_"))
        && names.keySet().stream().noneMatch(known -> known.startsWith("gpu_"))) {
      return "GPU settings need mkey4j-gpu-bridge, which is not on the class path";
    }
    // A name that only lacks its component is nearer than any misspelling.
    Map.Entry<String, Name> nearest =
        Collections.min(
            names.entrySet(),
            Comparator.comparingInt(
                known ->
                    known.getKey().endsWith("_" + key) ? 0 : editDistance(key, known.getKey())));
    return "the nearest known one is " + nearest.getValue().setting().name();
  }

  private static int editDistance(String a, String b) {
    int[] row = IntStream.rangeClosed(0, b.length()).toArray();
    for (int i = 0; i < a.length(); i++) {
      int diagonal = row[0]++;
      for (int j = 0; j < b.length(); j++) {
        int replace = diagonal + (a.charAt(i) == b.charAt(j) ? 0 : 1);
        diagonal = row[j + 1];
        row[j + 1] = Math.min(replace, Math.min(row[j], diagonal) + 1);
      }
    }
    return row[b.length()];
  }
}
