package io.mkey4j.ksm.internal.settings;

import static java.nio.charset.StandardCharsets.UTF_16;
import static java.nio.charset.StandardCharsets.UTF_8;

import io.mkey4j.verbs.internal.util.Text;
import java.io.IOException;
import java.io.InputStream;
import java.io.StringReader;
import java.nio.file.AccessDeniedException;
import java.nio.file.Files;
import java.nio.file.InvalidPathException;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Properties;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/**
 * Reads a settings file. {@link Properties} alone would lose line numbers and repeated names, and
 * would take trailing comments, quotes and a byte-order mark for content.
 */
public final class SettingsFile {
  public static final int MAX_BYTES = 1 << 20;

  private static final String TOO_LARGE = "it is larger than 1 MiB";
  private static final Pattern CONTROL = Pattern.compile("[\\p{Cntrl}&&[^\\t\\n\\f\\r]]");
  private static final Pattern COMMENT = Pattern.compile("[#!;]|//");
  // A value may begin with two slashes, as a path can.
  private static final Pattern TRAILING_COMMENT = Pattern.compile("^[#!;]|\\s(?:[#!;]|//)");
  private static final Pattern NAME =
      Pattern.compile("(?:(?i:export)\\s++)?([^\\s=:]++)\\s*+[=:]?\\s*+");
  private static final char UNDECODABLE = 0xFFFD;

  private SettingsFile() {}

  /** Reads the file whose path is the text of {@code named}. */
  static List<Assignment> read(Assignment named) {
    String file = InputCleanup.bare(named.text());
    String problem;
    try {
      Path path = Path.of(file);
      if (Files.isDirectory(path)) {
        throw new IOException("it is a folder");
      }
      if (Files.size(path) > MAX_BYTES) {
        throw new IOException(TOO_LARGE);
      }
      try (InputStream in = Files.newInputStream(path)) {
        // A pipe has no size, and only one more byte shows that it is too long.
        return parse(in.readNBytes(MAX_BYTES + 1), file);
      }
    } catch (NoSuchFileException e) {
      problem = "it does not exist";
    } catch (AccessDeniedException e) {
      problem = "permission denied";
    } catch (IOException | InvalidPathException e) {
      problem = String.valueOf(e.getMessage());
    }
    throw new IllegalArgumentException(
        "cannot read the settings file %s, from %s: %s"
            .formatted(Text.oneLine(file), named.source(), Text.oneLine(problem)));
  }

  /**
   * The assignments in order, whether or not their names are known. A pure function.
   *
   * @param file the name to use in sources and errors
   * @throws IllegalArgumentException if the content is too large, not text, or malformed
   */
  public static List<Assignment> parse(byte[] content, String file) {
    List<String> lines = decode(content, file).lines().map(InputCleanup::plain).toList();
    List<Assignment> assignments = new ArrayList<>();
    int next = 0;
    while (next < lines.size()) {
      String line = lines.get(next++);
      if (line.isEmpty() || COMMENT.matcher(line).lookingAt()) {
        continue;
      }
      String source = file + " line " + next;
      StringBuilder joined = new StringBuilder(line);
      while (continues(line) && next < lines.size()) {
        line = lines.get(next++);
        joined.deleteCharAt(joined.length() - 1).append(line);
      }
      assignments.add(assignment(joined.toString(), source));
    }
    return assignments;
  }

  private static String decode(byte[] content, String file) {
    if (content.length > MAX_BYTES) {
      throw malformed(file, TOO_LARGE);
    }
    int mark = content.length < 2 ? 0 : (content[0] & 0xFF) << 8 | (content[1] & 0xFF);
    String text = new String(content, mark == 0xFEFF || mark == 0xFFFE ? UTF_16 : UTF_8);
    // DOS tools end a file with Ctrl-Z.
    text = text.endsWith("\032") ? text.substring(0, text.length() - 1) : text;
    if (CONTROL.matcher(text).find()) {
      throw malformed(file, "it is not text; save it as UTF-8, or UTF-16 with a byte-order mark");
    }
    return text;
  }

  // A backslash that ends a comment must not swallow the next setting.
  private static boolean continues(String line) {
    int end = line.length();
    while (end > 0 && line.charAt(end - 1) == '\\') {
      end--;
    }
    return (line.length() - end) % 2 == 1 && !TRAILING_COMMENT.matcher(line).find();
  }

  private static Assignment assignment(String line, String source) {
    Matcher name = NAME.matcher(line);
    if (!name.lookingAt()) {
      throw malformed(source, "expected name = value");
    }
    String value = withoutComment(line.substring(name.end()), source);
    if ((name.group(1) + value).indexOf(UNDECODABLE) >= 0) {
      throw malformed(source, "it is not valid UTF-8; save the file as UTF-8");
    }
    return new Assignment(name.group(1), unescape(value, source), source);
  }

  private static String withoutComment(String value, String source) {
    if (value.isEmpty() || !InputCleanup.isQuote(value.charAt(0))) {
      Matcher comment = TRAILING_COMMENT.matcher(value);
      return comment.find() ? value.substring(0, comment.start()).strip() : value;
    }
    for (int i = 1; i < value.length(); i++) {
      if (InputCleanup.closes(value.charAt(0), value.charAt(i))) {
        String rest = value.substring(i + 1).strip();
        if (!rest.isEmpty() && !COMMENT.matcher(rest).lookingAt()) {
          throw malformed(source, "only a comment may follow the closing quote");
        }
        return value.substring(1, i);
      }
    }
    throw malformed(source, "the quote is not closed");
  }

  private static String unescape(String value, String source) {
    if (value.indexOf('\\') < 0) {
      return value;
    }
    Properties one = new Properties();
    try {
      one.load(new StringReader("value=" + value));
    } catch (IOException | IllegalArgumentException e) {
      throw malformed(source, "a backslash and u must be followed by four hex digits");
    }
    return one.getProperty("value", "");
  }

  private static IllegalArgumentException malformed(String where, String problem) {
    return new IllegalArgumentException(
        "bad settings file " + Text.oneLine(where) + ": " + problem);
  }
}
