package io.mkey4j.ksm.internal.settings;

import static java.util.Objects.requireNonNull;

import io.mkey4j.ksm.Settings;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import java.util.TreeMap;

/** The one implementation of {@link Settings}: each setting's parsed value, and its source. */
public final class SettingValues implements Settings {
  /** Levels are applied in this order, so a later one overrides. */
  private enum Level {
    DEFAULT,
    FILE,
    ENVIRONMENT,
    PROPERTY,
    CODE
  }

  private record Value(Object parsed, String source, Level level, int rank) {}

  private final Declarations declarations;
  private final Map<String, Value> values;

  private SettingValues(Declarations declarations, Map<String, Value> values) {
    this.declarations = declarations;
    this.values = values;
  }

  public static SettingValues of(Settings settings) {
    if (requireNonNull(settings, "settings") instanceof SettingValues values) {
      return values;
    }
    throw new IllegalArgumentException(
        "settings must come from Settings.load or Settings.defaults");
  }

  public static SettingValues defaults() {
    return defaults(Declarations.SYSTEM);
  }

  static SettingValues defaults(Declarations declarations) {
    Map<String, Value> values = new HashMap<>();
    declarations.settings().forEach(setting -> values.put(setting.name(), defaultOf(setting)));
    return new SettingValues(declarations, values);
  }

  public static SettingValues load() {
    Properties system = System.getProperties();
    Map<String, String> properties = new HashMap<>();
    for (String name : system.stringPropertyNames()) {
      String text = system.getProperty(name);
      if (text != null) {
        properties.put(name, text);
      }
    }
    return load(Declarations.SYSTEM, System.getenv(), properties);
  }

  static SettingValues load(
      Declarations declarations, Map<String, String> environment, Map<String, String> properties) {
    List<Assignment> files = new ArrayList<>();
    List<Assignment> fromEnvironment = ours(environment, "MKEY4J_", "environment variable ", files);
    List<Assignment> fromProperties = ours(properties, "mkey4j.", "system property ", files);
    List<Assignment> fromFile =
        files.isEmpty() ? List.of() : SettingsFile.read(files.get(files.size() - 1));
    return defaults(declarations)
        .apply(Level.FILE, fromFile)
        .apply(Level.ENVIRONMENT, fromEnvironment)
        .apply(Level.PROPERTY, fromProperties);
  }

  @Override
  public SettingValues with(String name, String value) {
    return with(name, value, "code");
  }

  /** As {@link #with(String, String)}, naming a source such as a flag. */
  public SettingValues with(String name, String value, String source) {
    return apply(
        Level.CODE,
        List.of(
            new Assignment(requireNonNull(name, "name"), requireNonNull(value, "value"), source)));
  }

  @Override
  public String get(String name) {
    return text(declarations.require(requireNonNull(name, "name")));
  }

  @Override
  public boolean isSet(String name) {
    return value(declarations.require(requireNonNull(name, "name"))).level() != Level.DEFAULT;
  }

  /** Every setting of every component on the class path. */
  public List<Setting<?>> declared() {
    return declarations.settings();
  }

  @SuppressWarnings("unchecked") // A name is declared once, and its parser made the value.
  public <T> T get(Setting<T> setting) {
    return (T) value(setting).parsed();
  }

  /** The value in effect, in its usual spelling. */
  public String text(Setting<?> setting) {
    return Values.format(value(setting).parsed());
  }

  public String source(Setting<?> setting) {
    return value(setting).source();
  }

  // A jar merged without its service files leaves a component's settings undeclared.
  private Value value(Setting<?> setting) {
    Value value = values.get(setting.name());
    return value != null ? value : defaultOf(setting);
  }

  private static Value defaultOf(Setting<?> setting) {
    return new Value(setting.parser().apply(setting.defaultText()), "default", Level.DEFAULT, 0);
  }

  /** The assignments under our prefix. One that names the file goes to {@code files} instead. */
  private static List<Assignment> ours(
      Map<String, String> all, String prefix, String kind, List<Assignment> files) {
    List<Assignment> ours = new ArrayList<>();
    for (Map.Entry<String, String> entry : new TreeMap<>(all).entrySet()) {
      String name = entry.getKey();
      if (name.regionMatches(true, 0, prefix, 0, prefix.length())) {
        Assignment assignment = new Assignment(name, entry.getValue(), kind + name);
        if (!InputCleanup.key(name).equals("config")) {
          ours.add(assignment);
        } else if (!InputCleanup.bare(assignment.text()).isEmpty()) {
          files.add(assignment);
        }
      }
    }
    return ours;
  }

  private SettingValues apply(Level level, List<Assignment> assignments) {
    Map<String, Value> changed = new HashMap<>(values);
    try (Warnings warnings = new Warnings()) {
      for (Assignment assignment : assignments) {
        Declarations.Name name = declarations.find(assignment, warnings);
        if (name != null) {
          Setting<?> setting = name.setting();
          Value value =
              new Value(parse(setting, assignment), assignment.source(), level, name.rank());
          changed.merge(
              setting.name(), value, (earlier, later) -> choose(setting, earlier, later, warnings));
        }
      }
    }
    return new SettingValues(declarations, changed);
  }

  private static Object parse(Setting<?> setting, Assignment assignment) {
    String text = InputCleanup.bare(assignment.text());
    try {
      return setting.parser().apply(text.equalsIgnoreCase("auto") ? setting.defaultText() : text);
    } catch (IllegalArgumentException e) {
      throw new IllegalArgumentException(
          "bad value '%s' for %s, from %s: %s; auto gives the default"
              .formatted(
                  InputCleanup.shown(text), setting.name(), assignment.source(), e.getMessage()),
          e);
    }
  }

  private static Value choose(Setting<?> setting, Value earlier, Value later, Warnings warnings) {
    // Changing a value again is what with() is for.
    if (earlier.level() != later.level()
        || (later.level() == Level.CODE && earlier.rank() == later.rank())) {
      return later;
    }
    boolean laterWins = later.rank() <= earlier.rank();
    Value winner = laterWins ? later : earlier;
    if (!earlier.parsed().equals(later.parsed())) {
      warnings.add(
          () ->
              "%s is set twice: %s wins over %s"
                  .formatted(
                      setting.name(),
                      describe(setting, winner),
                      describe(setting, laterWins ? earlier : later)));
    }
    return winner;
  }

  private static String describe(Setting<?> setting, Value value) {
    String as = value.rank() == 0 ? "" : " as " + setting.synonyms().get(value.rank() - 1).name();
    return InputCleanup.shown(Values.format(value.parsed())) + as + " from " + value.source();
  }
}
