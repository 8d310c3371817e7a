package io.mkey4j.examples;

import io.mkey4j.examples.Example.Needs;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;

/**
 * Lists the examples of a release that fail on this build. testbed/compat starts it in that
 * release's folder, with that release's {@link Fixture} first on the class path. Its arguments are
 * the version, what the examples need, an empty folder, and the file for the breaks.
 */
final class ReleasedExamples {
  private ReleasedExamples() {}

  public static void main(String[] arguments) throws IOException {
    Needs needs = Needs.valueOf(arguments[1]);
    List<Example> examples = Example.all().stream().filter(each -> each.needs() == needs).toList();
    if (examples.isEmpty()) {
      throw new AssertionError(arguments[0] + " has no example that needs " + needs);
    }
    List<String> breaks = new ArrayList<>();
    for (Example example : examples) {
      System.out.println("== " + example);
      try {
        example.run(Files.createTempDirectory(Path.of(arguments[2]), "block"));
      } catch (Exception | AssertionError | LinkageError e) {
        e.printStackTrace(System.out);
        breaks.add(
            "%s of %s\t%s".formatted(example, arguments[0], e.toString().replaceAll("\\s+", " ")));
      }
    }
    Files.write(Path.of(arguments[3]), breaks);
  }
}
