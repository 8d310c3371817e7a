package io.mkey4j.ksm.internal.settings;

import java.util.function.Function;

/**
 * The declaration of one setting.
 *
 * @param parser throws {@link IllegalArgumentException} with the accepted forms
 */
public record Setting<T>(
    String name, Function<String, T> parser, String defaultText, String help) {}
