package io.mkey4j.ksm.internal.settings;

import static java.util.Objects.requireNonNull;

import io.mkey4j.ksm.Settings;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.ServiceLoader;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/** The one implementation of {@link Settings}. */
public final class SettingValues implements Settings {
  private static final List<Setting<?>> DECLARED =
      Stream.concat(
              CoreSettings.ALL.stream(),
              ServiceLoader.load(Component.class, Component.class.getClassLoader()).stream()
                  .flatMap(found -> found.get().settings().stream()))
          .toList();

  private final Map<String, String> texts;

  private SettingValues(Map<String, String> texts) {
    this.texts = texts;
  }

  public static SettingValues of(Settings settings) {
    if (requireNonNull(settings, "settings") instanceof SettingValues values) {
      return values;
    }
    throw new IllegalArgumentException(
        "settings must come from Settings.load or Settings.defaults");
  }

  public static SettingValues defaults() {
    return new SettingValues(Map.of());
  }

  public static SettingValues load() {
    SettingValues values = defaults();
    for (Setting<?> setting : DECLARED) {
      String variable = "MKEY4J_" + setting.name().toUpperCase(Locale.ROOT).replace('.', '_');
      String property = "mkey4j." + setting.name();
      values =
          values
              .with(setting, System.getenv(variable), "environment variable " + variable)
              .with(setting, System.getProperty(property), "system property " + property);
    }
    return values;
  }

  @Override
  public SettingValues with(String name, String value) {
    Setting<?> setting =
        DECLARED.stream()
            .filter(each -> each.name().equals(name))
            .findFirst()
            .orElseThrow(() -> new IllegalArgumentException("unknown setting " + name));
    return with(setting, requireNonNull(value, "value"), "code");
  }

  public <T> T get(Setting<T> setting) {
    return setting.parser().apply(texts.getOrDefault(setting.name(), setting.defaultText()));
  }

  private SettingValues with(Setting<?> setting, @Nullable String text, String source) {
    if (text == null) {
      return this;
    }
    Map<String, String> changed = new HashMap<>(texts);
    changed.put(setting.name(), text);
    SettingValues result = new SettingValues(changed);
    try {
      result.get(setting);
    } catch (IllegalArgumentException e) {
      throw new IllegalArgumentException(
          "bad value '%s' for %s, from %s: %s"
              .formatted(text, setting.name(), source, e.getMessage()),
          e);
    }
    return result;
  }
}
