package io.mkey4j.testkit;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.junit.jupiter.params.provider.Arguments.arguments;

import io.mkey4j.mlx5.internal.devx.Mlx5Abi;
import io.mkey4j.verbs.internal.ffi.InC;
import io.mkey4j.verbs.internal.ibv.VerbsAbi;
import io.mkey4j.verbs.internal.os.LibcAbi;
import java.io.IOException;
import java.nio.file.Path;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.Arguments;
import org.junit.jupiter.params.provider.MethodSource;
import org.junit.platform.commons.support.ReflectionSupport;

@Tag("headers")
class LibraryHeadersTest {
  private static final List<String> COMPILERS =
      List.of("x86_64-linux-gnu-gcc", "aarch64-linux-gnu-gcc");

  @InC.Headers("infiniband/verbs.h")
  static final class WrongOffset {
    @InC("offsetof(struct ibv_mr, lkey)")
    static final int LKEY = 40;
  }

  @InC.Headers("errno.h")
  static final class CutShort {
    @InC("(1ULL << 32) + 1")
    static final int WIDE = 1;
  }

  @InC.Headers("errno.h")
  static final class Unannotated {
    static final int EPERM = 1;
  }

  private static List<Class<?>> bindings() {
    return ReflectionSupport.findAllClassesInPackage(
        "io.mkey4j",
        type -> type.isAnnotationPresent(InC.Headers.class),
        name -> !name.startsWith(LibraryHeadersTest.class.getName()));
  }

  static Stream<Arguments> bindingsAndCompilers() {
    return bindings().stream()
        .flatMap(
            type ->
                COMPILERS.stream()
                    .filter(
                        cc ->
                            cc.startsWith("aarch64")
                                ? type.getAnnotation(InC.Headers.class).aarch64()
                                : type.getAnnotation(InC.Headers.class).x86())
                    .map(cc -> arguments(type, cc)));
  }

  @ParameterizedTest
  @MethodSource("bindingsAndCompilers")
  void everyConstantEqualsItsHeader(Class<?> binding, String compiler) throws IOException {
    // AMD's headers ask for these.
    HeaderCheck check =
        HeaderCheck.of(binding).define("__HIP_PLATFORM_AMD__").define("LITTLEENDIAN_CPU=");
    for (String folder : System.getProperty("testbed.gpu.include", "").split(":", -1)) {
      if (!folder.isEmpty()) {
        check.search(Path.of(folder));
      }
    }
    // Debian keeps ffi.h here. Its ffi_type is the same text for every platform.
    check.search(Path.of("/usr/include/x86_64-linux-gnu")).verify(compiler);
  }

  @Test
  void scanReachesOtherModules() {
    assertThat(bindings()).contains(VerbsAbi.class, LibcAbi.class, Mlx5Abi.class);
    assertThat(bindings()).extracting(Class::getSimpleName).contains("CudaAbi", "HipAbi", "ZeAbi");
  }

  @Test
  void wrongValueFails() {
    for (String compiler : COMPILERS) {
      assertThatThrownBy(() -> HeaderCheck.of(WrongOffset.class).verify(compiler))
          .hasMessageContaining("static assertion failed: \"WrongOffset.LKEY is 40 in Java");
    }
  }

  @Test
  void valueThatNeedsMoreThanAnIntFails() {
    assertThatThrownBy(() -> HeaderCheck.of(CutShort.class).verify("gcc"))
        .hasMessageContaining("static assertion failed: \"CutShort.WIDE fits");
  }

  @Test
  void constantWithoutItsExpressionFails() {
    assertThatThrownBy(() -> HeaderCheck.of(Unannotated.class))
        .hasMessage("Unannotated.EPERM must be a number with @InC");
  }
}
