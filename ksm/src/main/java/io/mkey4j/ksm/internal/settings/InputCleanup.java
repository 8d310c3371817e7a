package io.mkey4j.ksm.internal.settings;

import io.mkey4j.verbs.internal.util.Text;
import java.util.Locale;
import java.util.regex.Pattern;

/** Undoes what editors, shells and pasting do to names and values. */
final class InputCleanup {
  private static final String SINGLE_QUOTES = "'‘’‚";
  private static final String DOUBLE_QUOTES = "\"“”„";
  private static final Pattern SPACE = Pattern.compile("\\p{Zs}");
  private static final Pattern INVISIBLE = Pattern.compile("\\p{Cf}");
  private static final String PREFIX = "mkey4j_";
  private static final int LONGEST_SHOWN = 200;

  private InputCleanup() {}

  /** Makes every kind of space a plain one, drops zero-width marks, and strips the ends. */
  static String plain(String text) {
    return SPACE.matcher(INVISIBLE.matcher(text).replaceAll("")).replaceAll(" ").strip();
  }

  /** Plain, and without the quotes around it. */
  static String bare(String text) {
    String plain = plain(text);
    int last = plain.length() - 1;
    return last > 0 && closes(plain.charAt(0), plain.charAt(last))
        ? plain.substring(1, last).strip()
        : plain;
  }

  static boolean isQuote(char c) {
    return closes(c, c);
  }

  static boolean closes(char opening, char c) {
    String family = SINGLE_QUOTES.indexOf(opening) >= 0 ? SINGLE_QUOTES : DOUBLE_QUOTES;
    return family.indexOf(opening) >= 0 && family.indexOf(c) >= 0;
  }

  /** What all spellings of a name share: {@code ksm_chunk_size}. */
  static String key(String name) {
    String key = bare(name).toLowerCase(Locale.ROOT).replace('.', '_').replace('-', '_');
    return key.startsWith(PREFIX) ? key.substring(PREFIX.length()) : key;
  }

  /** Short enough for a message, and on one line. */
  static String shown(String text) {
    return Text.oneLine(
        text.length() > LONGEST_SHOWN ? text.substring(0, LONGEST_SHOWN) + "..." : text);
  }
}
