package io.mkey4j.verbs.internal.os;

import static org.assertj.core.api.Assertions.assertThat;

import io.mkey4j.testkit.ChildJvm;
import io.mkey4j.testkit.ProcessResult;
import java.nio.ByteBuffer;
import java.util.stream.Stream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

class BufferAddressTest {
  @Test
  void thisJvmNeedsNoNativeCallAndPrintsNoWarning() {
    assertReads(ChildJvm.of(Child.class), true);
  }

  @Test
  @Tag("java25")
  void norDoesALaterOne() {
    assertReads(ChildJvm.of(Child.class), true);
  }

  @Test
  void aRuntimeWithoutUnsafeUsesJna() {
    assertReads(
        ChildJvm.of(Child.class).jvmOption("--limit-modules=java.base,java.logging"),
        Runtime.version().feature() >= 22);
  }

  private static void assertReads(ChildJvm child, boolean plainJava) {
    ProcessResult result = child.run();
    assertThat(result.stderr()).isEmpty();
    assertThat(result.stdout().strip()).isEqualTo(plainJava + " [0, 7, 103, 9]");
  }

  static final class Child {
    public static void main(String[] arguments) {
      long address = Libc.mapAnonymous(4096);
      ByteBuffer whole = Libc.view(address, 4096);
      System.out.println(
          BufferAddress.isPlainJava()
              + " "
              + Stream.of(
                      whole,
                      whole.duplicate().position(7),
                      whole.slice(100, 8).position(3),
                      whole.asReadOnlyBuffer().position(9))
                  .map(buffer -> BufferAddress.of(buffer) - address)
                  .toList());
    }
  }
}
