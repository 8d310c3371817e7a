package io.mkey4j.examples;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.io.StringWriter;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import javax.tools.JavaCompiler;
import javax.tools.StandardJavaFileManager;
import javax.tools.ToolProvider;

/** A block of Java in a Markdown page, whose fence is on {@code line}. */
record Example(String page, int line, String code) {
  enum Needs {
    SIMULATOR,
    DEVICE,
    JAVA_25
  }

  private static final Pattern BLOCK =
      Pattern.compile("(?ms)^[ >]*```java\\b[^\\n]*\\n(.*?)(^[ >]*```|\\z)");
  private static final Pattern IMPORT = Pattern.compile("(?m)^ *import .*;");
  private static final Pattern DEVICE =
      Pattern.compile("KeyDomain\\.open|GpuBridge|ibvPd|endpointPd");
  private static final List<String> PACKAGES =
      List.of(
          "com.ibm.disni.verbs",
          "io.mkey4j.gpu",
          "io.mkey4j.ksm",
          "io.mkey4j.sim",
          "io.mkey4j.verbs",
          "io.mkey4j.verbs.disni",
          "java.nio",
          "java.nio.file",
          "java.time",
          "java.util",
          "java.util.concurrent",
          "org.slf4j");

  /** Every block of the README and the docs. */
  static List<Example> all() throws IOException {
    Path root = Path.of("").toAbsolutePath();
    while (!Files.isDirectory(root.resolve("docs"))) {
      root = root.getParent();
    }
    List<Example> found =
        new ArrayList<>(in("README.md", Files.readString(root.resolve("README.md"))));
    try (Stream<Path> files = Files.walk(root.resolve("docs"))) {
      for (Path page : files.filter(file -> file.toString().endsWith(".md")).sorted().toList()) {
        found.addAll(in(root.relativize(page).toString(), Files.readString(page)));
      }
    }
    return found;
  }

  static List<Example> in(String page, String text) {
    return BLOCK
        .matcher(text)
        .results()
        .map(
            block ->
                new Example(
                    page, (int) text.substring(0, block.start(1)).lines().count(), block.group(1)))
        .toList();
  }

  Example replacing(String old, String replacement) {
    assertThat(code).contains(old);
    return new Example(page, line, code.replace(old, replacement));
  }

  Needs needs() {
    if (code.contains("java.lang.foreign")) {
      return Needs.JAVA_25;
    }
    return DEVICE.matcher(code).find() ? Needs.DEVICE : Needs.SIMULATOR;
  }

  /** Compiles it into an empty folder. Errors carry the page's line numbers. */
  void compile(Path folder) throws IOException {
    Path file = Files.writeString(folder.resolve("Block.java"), source());
    JavaCompiler compiler = ToolProvider.getSystemJavaCompiler();
    StringWriter errors = new StringWriter();
    List<String> options =
        List.of(
            "-proc:none",
            "-encoding",
            "UTF-8",
            "-cp",
            System.getProperty("java.class.path"),
            "-d",
            folder.toString());
    try (StandardJavaFileManager files = compiler.getStandardFileManager(null, null, null)) {
      if (!compiler
          .getTask(errors, files, null, options, null, files.getJavaFileObjects(file))
          .call()) {
        throw new AssertionError(errors.toString().replace(file.toString(), page));
      }
    }
  }

  void run(Path folder) throws Exception {
    compile(folder);
    try (var loader =
        new URLClassLoader(new URL[] {folder.toUri().toURL()}, Fixture.class.getClassLoader())) {
      loader.setClassAssertionStatus("Block", true);
      try (Fixture block =
          loader.loadClass("Block").asSubclass(Fixture.class).getConstructor().newInstance()) {
        block.run();
      }
    }
  }

  private String source() {
    StringBuilder head = new StringBuilder();
    PACKAGES.forEach(name -> head.append("import ").append(name).append(".*;"));
    IMPORT.matcher(code).results().forEach(each -> head.append(each.group()));
    return "%s public class Block extends %s { protected void run() throws Exception {%s%s}}"
        .formatted(
            head, Fixture.class.getName(), "\n".repeat(line), IMPORT.matcher(code).replaceAll(""));
  }

  @Override
  public String toString() {
    return page + ":" + line;
  }
}
