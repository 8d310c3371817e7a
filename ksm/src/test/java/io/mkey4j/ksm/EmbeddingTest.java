package io.mkey4j.ksm;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.catchThrowable;

import io.mkey4j.sim.SimulatedDevice;
import io.mkey4j.testkit.ChildJvm;
import io.mkey4j.testkit.ProcessResult;
import io.mkey4j.verbs.Access;
import java.io.IOException;
import java.lang.ref.WeakReference;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.atomic.AtomicReference;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** mkey4j in somebody else's JVM. */
class EmbeddingTest extends OnRig {
  @ParameterizedTest
  @CsvSource({"/jna-, JNA", "/slf4j-api, SLF4J"})
  void withALibraryMissingTheProbeNamesItAndDoesNotThrow(String jar, String name) throws Exception {
    List<URL> rest = new ArrayList<>();
    for (String entry : System.getProperty("java.class.path").split(":", -1)) {
      if (!entry.contains(jar)) {
        rest.add(Path.of(entry).toUri().toURL());
      }
    }
    try (URLClassLoader loader =
        new URLClassLoader(rest.toArray(URL[]::new), ClassLoader.getPlatformClassLoader())) {
      Class<?> type = loader.loadClass(Probe.class.getName());
      for (int call = 0; call < 2; call++) {
        Object probe = loader.loadClass(KeyDomain.class.getName()).getMethod("probe").invoke(null);
        assertThat(type.getMethod("usable").invoke(probe)).isEqualTo(false);
        assertThat(type.getMethod("explain").invoke(probe))
            .asString()
            .contains(name)
            .doesNotContain("tmpdir");
      }
    }
  }

  @ParameterizedTest
  @ValueSource(strings = {"context loader", "thread local"})
  void ourThreadsKeepNothingOfTheApplicationThatStartedThem(String way) {
    ProcessResult result = ChildJvm.of(Undeployed.class, way).run();
    assertThat(result.exitCode()).as(result.stderr()).isZero();
  }

  static final class Undeployed {
    private static final InheritableThreadLocal<Object> INHERITED = new InheritableThreadLocal<>();

    public static void main(String[] arguments) throws InterruptedException {
      boolean inherits = arguments[0].equals("thread local");
      if (inherits) {
        // JNA's own cleaner thread copies the thread locals of the thread that starts JNA.
        KeyDomain.probe();
      }
      AtomicReference<OwnedMemory> shared = new AtomicReference<>();
      Thread application =
          new Thread(
              () -> {
                INHERITED.set(inherits ? Thread.currentThread().getContextClassLoader() : null);
                shared.set(
                    KeyDomain.on(SimulatedDevice.builder().build().protectionDomain(), CHUNKED)
                        .allocate(4 * MIB, RW));
              });
      application.setContextClassLoader(new ClassLoader() {});
      WeakReference<ClassLoader> loader = new WeakReference<>(application.getContextClassLoader());
      application.start();
      application.join();
      application = null;
      collectUntil(() -> loader.get() == null);
      shared.get().close();
    }
  }

  @ParameterizedTest
  @ValueSource(strings = {"a\nFORGED", "\033[1mbold", "a\u2028b", "\0"})
  void aUsersTextStaysOnOneLineInEveryMessage(String text, @TempDir Path folder) {
    KeyDomain domain = domain(PLAIN);
    List<Runnable> calls =
        new ArrayList<>(
            List.of(
                () -> PLAIN.withStrict(text, "1"),
                () -> PLAIN.with("ksm.threads", text),
                () -> KeyDomain.open(text, PLAIN)));
    if (text.chars().allMatch(c -> c > 0 && c < 128)) {
      calls.add(() -> domain.map(folder.resolve(text), 0, 1, Access.REMOTE_READ));
      calls.add(() -> domain.files().acquire(folder.resolve(text), 0, 1));
    }
    for (Runnable call : calls) {
      assertThat(catchThrowable(call::run).getMessage())
          .contains("\\u")
          .doesNotContainPattern("[\\p{Cntrl}\u2028]");
    }
  }

  @Test
  void aFileIsMappedByTheBytesOfItsNameInAnyLocale(@TempDir Path folder) {
    ProcessResult result =
        ChildJvm.of(OddName.class, folder.toString())
            .env("LC_ALL", "C")
            .prefix(
                "bash",
                "-c",
                "printf abc > \"$0\"/$'caf\\xc3\\xa9 +%41.bin' && \"$@\"",
                folder.toString())
            .run();
    assertThat(result.stdout().strip()).as(result.stderr()).isEqualTo("c 3");
  }

  static final class OddName {
    public static void main(String[] arguments) throws IOException {
      try (Stream<Path> listed = Files.list(Path.of(arguments[0]));
          KeyDomain domain =
              KeyDomain.on(SimulatedDevice.builder().build().protectionDomain(), PLAIN)) {
        Path file = listed.findFirst().orElseThrow();
        try (OwnedMemory memory = domain.map(file, 0, 3, Access.REMOTE_READ);
            Lease block = domain.files().acquire(file, 0, 3)) {
          System.out.println((char) memory.view().get(2) + " " + block.length());
        }
        Files.delete(file);
      }
    }
  }
}
