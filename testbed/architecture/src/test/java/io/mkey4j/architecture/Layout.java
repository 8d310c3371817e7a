package io.mkey4j.architecture;

import com.tngtech.archunit.core.domain.JavaClass;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;

/** The modules and their packages. Names are relative to {@code io.mkey4j}. */
final class Layout {
  /** What each module may use. Its Maven dependencies and module descriptor allow no more. */
  static final Map<String, List<String>> MODULES =
      Map.of(
          "verbs",
          List.of(),
          "mlx5",
          List.of("verbs"),
          "sim",
          List.of("verbs", "mlx5"),
          "ksm",
          List.of("verbs", "mlx5"),
          "gpu",
          List.of("verbs", "ksm"),
          "netty",
          List.of("verbs", "ksm"),
          "arrow",
          List.of("verbs", "ksm"),
          "spark",
          List.of("verbs", "ksm"),
          "micrometer",
          List.of("verbs", "ksm", "netty"),
          "cli",
          List.of("verbs", "mlx5", "sim", "ksm", "gpu"));

  static final List<String> API =
      List.of(
          "verbs",
          "verbs.disni",
          "sim",
          "ksm",
          "gpu",
          "netty",
          "arrow",
          "spark",
          "micrometer",
          "cli");

  /** Within a module, a package may use only those before it. */
  static final List<String> INTERNAL =
      Stream.of(
              internal("verbs", "util ffi os numa seam ibv qp"),
              internal("mlx5", "command devx umr"),
              Stream.of(
                  "sim.internal.command",
                  "sim.internal.fabric",
                  "sim.internal.host",
                  "sim.internal"),
              internal(
                  "ksm",
                  "lifecycle settings observe spi entries budget plan device pin key lease hit"
                      + " cache watch pool files domain probe"),
              internal("gpu", "driver memory ipc bridge"),
              Stream.of("netty.internal.wire", "netty.internal.card", "netty.internal"),
              internal("cli", "device inspect selftest report"))
          .flatMap(names -> names)
          .toList();

  private Layout() {}

  static Stream<String> internal(String module, String packages) {
    return Stream.of(packages.split(" ")).map(name -> module + ".internal." + name);
  }

  static boolean isOurs(JavaClass type) {
    return type.getPackageName().startsWith("io.mkey4j.");
  }

  static String packageOf(JavaClass type) {
    return type.getPackageName().replaceFirst("^io\\.mkey4j\\.", "");
  }

  static String moduleOf(JavaClass type) {
    return packageOf(type).split("\\.", 2)[0];
  }

  static boolean isInternal(JavaClass type) {
    return isOurs(type) && packageOf(type).contains(".internal");
  }

  static boolean isJna(JavaClass type) {
    return type.getPackageName().startsWith("com.sun.jna");
  }

  /** The name of the class whose source file holds the type. */
  static String fileOf(JavaClass type) {
    return type.getName().replaceFirst(".*\\.", "").replaceFirst("\\$.*", "");
  }
}
