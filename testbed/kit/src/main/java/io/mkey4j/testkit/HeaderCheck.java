package io.mkey4j.testkit;

import io.mkey4j.verbs.internal.ffi.InC;
import java.io.IOException;
import java.lang.reflect.Field;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;

/** Compares constants with C headers, by having a C compiler evaluate static assertions. */
public final class HeaderCheck {
  private final StringBuilder source = new StringBuilder("#define _GNU_SOURCE\n");
  private final List<String> flags = new ArrayList<>();
  private int assertions;

  public HeaderCheck() {
    include("stddef.h");
  }

  /**
   * A check of every constant in a class that has {@link InC.Headers}.
   *
   * @throws AssertionError if a constant lacks {@link InC}
   */
  public static HeaderCheck of(Class<?> abi) {
    HeaderCheck check = new HeaderCheck();
    for (String header : abi.getAnnotation(InC.Headers.class).value()) {
      check.include(header);
    }
    for (Field constant : constants(abi)) {
      String name = constant.getDeclaringClass().getSimpleName() + "." + constant.getName();
      InC inC = constant.getAnnotation(InC.class);
      if (inC == null || !(valueOf(constant) instanceof Number value)) {
        throw new AssertionError(name + " must be a number with @InC");
      }
      // A Java int also stands for the C unsigned int with the same bits.
      String cast = value instanceof Integer ? "(int)" : "";
      check.expect(name, cast + "(" + inC.value() + ")", value.longValue());
      if (value instanceof Integer) {
        check.expect(name + " fits", "(long long)(" + inC.value() + ") >> 32 > 0", 0);
      }
    }
    return check;
  }

  /** The static fields of a class and of the classes nested in it. */
  public static List<Field> constants(Class<?> type) {
    List<Field> found = new ArrayList<>();
    for (Field field : type.getDeclaredFields()) {
      if (java.lang.reflect.Modifier.isStatic(field.getModifiers()) && !field.isSynthetic()) {
        found.add(field);
      }
    }
    for (Class<?> nested : type.getDeclaredClasses()) {
      found.addAll(constants(nested));
    }
    return found;
  }

  public static Object valueOf(Field constant) {
    try {
      constant.setAccessible(true);
      return constant.get(null);
    } catch (IllegalAccessException e) {
      throw new AssertionError(e);
    }
  }

  public HeaderCheck include(String header) {
    return declare("#include <" + header + ">");
  }

  /** Adds a line of C. */
  public HeaderCheck declare(String line) {
    source.append(line).append('\n');
    return this;
  }

  /** Defines a macro before every header. */
  public HeaderCheck define(String macro) {
    flags.add("-D" + macro);
    return this;
  }

  /** Looks for headers in {@code folder} too, after the system's own. */
  public HeaderCheck search(Path folder) {
    flags.addAll(List.of("-idirafter", folder.toString()));
    return this;
  }

  /** Requires a C constant expression to equal {@code value}; a failure shows {@code name}. */
  public HeaderCheck expect(String name, String expression, long value) {
    assertions++;
    return declare(
        "_Static_assert((long long)(%s) == (long long)0x%xULL, \"%s is %s in Java\");"
            .formatted(expression, value, name, value));
  }

  /**
   * Runs {@code compiler}, which may be a cross compiler.
   *
   * @throws AssertionError with its messages if anything differs, or if nothing was expected
   */
  public void verify(String compiler) throws IOException {
    if (assertions == 0) {
      throw new AssertionError("there is nothing to check");
    }
    Path file = Files.createTempFile("headers", ".c");
    try {
      Files.writeString(file, source);
      List<String> command = new ArrayList<>(List.of(compiler, "-fsyntax-only", file.toString()));
      command.addAll(flags);
      ProcessResult result = ProcessResult.of(new ProcessBuilder(command), Duration.ofMinutes(1));
      if (result.exitCode() != 0) {
        throw new AssertionError(compiler + " disagrees:\n" + result.stderr());
      }
    } finally {
      Files.delete(file);
    }
  }
}
