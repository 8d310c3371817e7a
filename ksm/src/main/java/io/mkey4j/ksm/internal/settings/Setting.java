package io.mkey4j.ksm.internal.settings;

import java.util.List;
import java.util.function.Function;
import java.util.stream.Stream;

/**
 * The declaration of one setting.
 *
 * @param parser throws {@link IllegalArgumentException} with the accepted forms
 * @param synonyms at equal precedence, an earlier one wins over a later one
 */
public record Setting<T>(
    String name,
    Function<String, T> parser,
    String defaultText,
    String help,
    List<Synonym> synonyms) {
  /** Another name for a setting. */
  public record Synonym(String name, boolean deprecated) {}

  public Setting(String name, Function<String, T> parser, String defaultText, String help) {
    this(name, parser, defaultText, help, List.of());
  }

  /** This setting with a synonym. */
  public Setting<T> also(String synonym) {
    return with(new Synonym(synonym, false));
  }

  /** This setting with a deprecated synonym. */
  public Setting<T> formerly(String synonym) {
    return with(new Synonym(synonym, true));
  }

  private Setting<T> with(Synonym synonym) {
    return new Setting<>(
        name,
        parser,
        defaultText,
        help,
        Stream.concat(synonyms.stream(), Stream.of(synonym)).toList());
  }
}
