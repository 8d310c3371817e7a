package io.mkey4j.verbs.internal.ffi;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class LibraryTest {
  private static final class NoCalls {}

  @Test
  void aLibraryThatCouldNotBeLoadedIsTriedAgain(@TempDir Path folder) throws IOException {
    Path file = folder.resolve("liblate.so");
    Library library = new Library(file.toString(), "install it", () -> NoCalls.class);
    assertThat(library.problem()).get().asString().contains("install it");

    Files.copy(Path.of(System.getProperty("java.home"), "lib", "libsyslookup.so"), file);
    assertThat(library.problem()).isEmpty();
  }
}
