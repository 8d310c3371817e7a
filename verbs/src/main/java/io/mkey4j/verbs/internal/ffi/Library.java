package io.mkey4j.verbs.internal.ffi;

import com.sun.jna.Native;
import com.sun.jna.NativeLibrary;
import com.sun.jna.Pointer;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.internal.util.SystemFiles;
import java.nio.file.Path;
import java.util.Optional;
import java.util.function.Supplier;
import java.util.stream.Collectors;
import org.jspecify.annotations.Nullable;

/**
 * A native library that is loaded on first use, so that a missing one never breaks class loading.
 * The first answer is kept. Code outside a library's binding touches JNA only after {@link
 * #require}.
 */
public final class Library {
  private static @Nullable String jnaProblem;

  private final String soname;
  private final String remedy;
  private final Supplier<Class<?>> binding;
  private volatile boolean loaded;
  private @Nullable String problem;

  /**
   * Describes a library.
   *
   * @param binding the class whose {@code native} methods are mapped directly
   */
  public Library(String soname, String remedy, Supplier<Class<?>> binding) {
    this.soname = soname;
    this.remedy = remedy;
    this.binding = binding;
  }

  /** Why the library cannot be used, with the remedy; empty if it can. */
  public synchronized Optional<String> problem() {
    if (!loaded && problem == null) {
      problem = load();
      loaded = problem == null;
    }
    return Optional.ofNullable(problem);
  }

  /** Loads the library, or throws {@link RdmaException} with {@code UNAVAILABLE}. */
  public void require() {
    if (!loaded && problem().isPresent()) {
      throw new RdmaException(RdmaException.Reason.UNAVAILABLE, problem().orElseThrow());
    }
  }

  /** Loads the library like {@link #require}, and gives its file, or its name without procfs. */
  public Path file() {
    require();
    // JNA knows only the name that it gave the loader. The real file's name extends the soname.
    return SystemFiles.lines(Path.of("/proc/self/maps")).stream()
        .filter(line -> line.contains(soname.startsWith("/") ? soname : "/" + soname))
        .map(line -> Path.of(line.substring(line.indexOf('/'))))
        .findFirst()
        .orElse(Path.of(soname));
  }

  /** The address of a symbol that older versions lack, or 0. */
  public long optionalSymbol(String name) {
    require();
    try {
      return Pointer.nativeValue(NativeLibrary.getInstance(soname).getFunction(name));
    } catch (UnsatisfiedLinkError absent) {
      return 0;
    }
  }

  private @Nullable String load() {
    String jna = startJna();
    if (jna != null) {
      return jna;
    }
    try {
      Native.register(binding.get(), NativeLibrary.getInstance(soname));
      return null;
    } catch (LinkageError e) {
      return "%s is unavailable (%s): %s".formatted(soname, gist(e), remedy);
    }
  }

  /** Why JNA itself cannot be used, with the remedy; null if it can. */
  public static synchronized @Nullable String startJna() {
    // Only the first failure has the cause; later ones are NoClassDefFoundError.
    if (jnaProblem == null) {
      try {
        Native.getLastError();
      } catch (LinkageError e) {
        jnaProblem =
            "JNA is unavailable ("
                + gist(e)
                + "): it unpacks its own library into a temporary folder, so point -Djna.tmpdir at"
                + " one that is writable and not mounted noexec; on Java 24 and later also allow it"
                + " with --enable-native-access";
      }
    }
    return jnaProblem;
  }

  private static String gist(Throwable e) {
    Throwable told = e.getMessage() == null && e.getCause() != null ? e.getCause() : e;
    return String.valueOf(told.getMessage()).lines().limit(2).collect(Collectors.joining(" "));
  }
}
