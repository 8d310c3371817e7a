package io.mkey4j.ksm.internal.settings;

import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static java.nio.charset.StandardCharsets.UTF_16LE;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;

import java.nio.charset.Charset;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class SettingsFileTest {
  @ParameterizedTest
  @ValueSource(
      strings = {
        "a.b=1 m",
        "\t a.b : 1 m ",
        "a.b 1 m",
        "export a.b='1 m'",
        "a.b = “1 m” # why",
        "a.b = 1 m ; why",
        "a.b = 1 m // why \\\n",
        "a.b\u00a0=\u00a01\u202fm",
        "a.b = 1 \\\n   m",
        "a.b = 1\\u0020m",
        "a.b = 1 m\n# c\n! c\n; c\n// c\n\032"
      })
  void everyFormReadsLikeTheCleanOne(String text) {
    assertThat(parse(text, UTF_8)).containsExactly(new Assignment("a.b", "1 m", "f line 1"));
  }

  @ParameterizedTest
  @ValueSource(strings = {"UTF-8", "UTF-16LE", "UTF-16BE"})
  void aByteOrderMarkPicksTheEncodingAndEveryLineEndCounts(String charset) {
    assertThat(parse("\ufeffa=é\r\n\rb=2\n", Charset.forName(charset)))
        .containsExactly(
            new Assignment("a", "é", "f line 1"), new Assignment("b", "2", "f line 3"));
  }

  @Test
  void commentMarksInsideAValueStay() {
    assertThat(parse("a=//opt//x#1\nb=\"x # y\"", UTF_8))
        .extracting(Assignment::text)
        .containsExactly("//opt//x#1", "x # y");
  }

  @Test
  void anotherEncodingIsHarmlessOnlyInComments() {
    assertThat(parse("# é\na=1 # é", ISO_8859_1)).extracting(Assignment::text).containsExactly("1");
    assertRefused("a=é", ISO_8859_1, "line 1: it is not valid UTF-8");
  }

  @ParameterizedTest
  @ValueSource(strings = {"= 1", "a = \"1", "a = '1' 2", "a = \\u12"})
  void aMalformedLineIsNamed(String line) {
    assertRefused("\n" + line, UTF_8, "f line 2");
  }

  @Test
  void binaryContentIsRefused() {
    assertRefused("\177ELF\2\1\0", UTF_8, "not text");
    assertRefused("a=1", UTF_16LE, "byte-order mark");
  }

  @Test
  void theLimitIsOneMebibyte() {
    assertThat(parse("#".repeat(SettingsFile.MAX_BYTES), UTF_8)).isEmpty();
    assertRefused("#".repeat(SettingsFile.MAX_BYTES + 1), UTF_8, "1 MiB");
  }

  private static List<Assignment> parse(String text, Charset charset) {
    return SettingsFile.parse(text.getBytes(charset), "f");
  }

  private static void assertRefused(String text, Charset charset, String cause) {
    assertThatIllegalArgumentException()
        .isThrownBy(() -> parse(text, charset))
        .withMessageContaining(cause);
  }
}
