package io.mkey4j.verbs.internal.util;

import java.util.stream.Collectors;
import java.util.stream.Stream;

/** Keeps a user's text as text in a message, a log line or a report. */
public final class Text {
  private Text() {}

  /** Escapes whatever could break a line, drive a terminal or be illegal in XML. */
  public static String oneLine(Object text) {
    StringBuilder line = new StringBuilder();
    text.toString()
        .codePoints()
        .forEach(
            c -> {
              if (isUnsafe(c)) {
                line.append("\\u%04x".formatted(c));
              } else {
                line.appendCodePoint(c);
              }
            });
    return line.toString();
  }

  /** The same for a message of ours, which keeps its own line breaks. */
  public static String lines(String text) {
    return Stream.of(text.split("\n", -1)).map(Text::oneLine).collect(Collectors.joining("\n"));
  }

  private static boolean isUnsafe(int c) {
    return switch (Character.getType(c)) {
      case Character.CONTROL,
          Character.FORMAT,
          Character.LINE_SEPARATOR,
          Character.PARAGRAPH_SEPARATOR,
          Character.SURROGATE ->
          true;
      default -> c == 0xfffe || c == 0xffff;
    };
  }

  /** A GID as {@code ibv_devinfo -v} shows it. */
  public static String gid(long high, long low) {
    return "%016x%016x".formatted(high, low).replaceAll("(.{4})(?!$)", "$1:");
  }
}
