package io.mkey4j.cli;

import static org.assertj.core.api.Assertions.assertThat;

import io.mkey4j.ksm.Features;
import io.mkey4j.testkit.ChildJvm;
import io.mkey4j.testkit.ProcessResult;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import javax.tools.ToolProvider;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class VersionCommandTest {
  @Test
  void theVersionComesWithAFeaturesLine() {
    assertThat(Tool.succeed("version").stdout().lines())
        .containsExactly(
            "mkey4j " + Features.version(), "features: verbs, mlx5, ksm, cuda, hip, ze");
  }

  @Test
  void theWordsAloneNeedNoNativeCode() {
    ProcessResult result =
        ChildJvm.of(Main.class, "version", "--features").jvmOption("-verbose:class").run();

    assertThat(result.stdout().lines()).contains("verbs, mlx5, ksm, cuda, hip, ze");
    assertThat(result.stdout())
        .contains("GpuComponent source")
        .doesNotContain("com.sun.jna.Native source");
  }

  @Test
  void disniIsFoundWithoutBeingInitialised(@TempDir Path folder) throws IOException {
    Path source =
        Files.writeString(
            folder.resolve("IbvPd.java"),
            "package com.ibm.disni.verbs; public class IbvPd { static { System.exit(9); } }");
    ToolProvider.getSystemJavaCompiler()
        .run(null, null, null, "-proc:none", "-d", folder.toString(), source.toString());
    Files.writeString(folder.resolve("libdisni.so"), "not a library");

    ProcessResult result =
        ChildJvm.of(Main.class, "info", "--require", "disni")
            .jvmOption("-Xbootclasspath/a:" + folder)
            .property("java.library.path", folder.toString())
            .run();

    assertThat(result.exitCode()).isEqualTo(1);
    assertThat(result.stdout()).containsPattern("disni +yes +no +no");
    assertThat(result.stderr()).contains("libdisni.so is unavailable");
  }
}
