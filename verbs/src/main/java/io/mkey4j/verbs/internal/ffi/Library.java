package io.mkey4j.verbs.internal.ffi;

import com.sun.jna.Function;
import com.sun.jna.Native;
import com.sun.jna.NativeLibrary;
import com.sun.jna.Pointer;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.internal.util.SystemFiles;
import io.mkey4j.verbs.internal.util.Text;
import io.mkey4j.verbs.internal.util.Threads;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.function.Supplier;
import java.util.stream.Collectors;
import org.jspecify.annotations.Nullable;

/**
 * A native library that is loaded on first use, so that a missing one never breaks class loading. A
 * failure is not remembered. Code outside a library's binding touches JNA only after {@link
 * #require}.
 */
public final class Library {
  private static @Nullable String jnaProblem;

  private final String soname;
  private final String remedy;
  private final Supplier<Class<?>> binding;
  private volatile boolean loaded;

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

  /** A topic of libc. Each has a class of its own, since one missing symbol fails a whole class. */
  public static Library libc(Supplier<Class<?>> binding) {
    return new Library("c", "mkey4j needs 64-bit Linux", binding);
  }

  /**
   * Loads the first of several libraries that has every required symbol, privately and for good. If
   * the process has any of them already, only those are tried. A failure is not remembered.
   *
   * @throws RdmaException with {@code UNAVAILABLE}
   */
  public static NativeLibrary linkFirst(
      String what, List<String> names, List<String> required, String remedy) {
    String jna = startJna();
    if (jna != null) {
      throw new RdmaException(RdmaException.Reason.UNAVAILABLE, jna);
    }
    // Only the runtime that made an application's pointers knows them.
    List<String> present = names.stream().filter(DynamicLoader::isLoaded).toList();
    List<String> problems = new ArrayList<>();
    for (String name : present.isEmpty() ? names : present) {
      try {
        NativeLibrary loaded = DynamicLoader.load(name);
        List<String> missing =
            required.stream().filter(symbol -> lookUp(loaded, symbol).isEmpty()).toList();
        if (missing.isEmpty()) {
          return loaded;
        }
        problems.add(Text.oneLine(name) + " lacks " + String.join(", ", missing));
      } catch (LinkageError | IllegalArgumentException e) {
        problems.add(gist(e));
      }
    }
    throw new RdmaException(
        RdmaException.Reason.UNAVAILABLE, unavailable(what, String.join("; ", problems), remedy));
  }

  public static Optional<Function> lookUp(NativeLibrary library, String symbol) {
    try {
      return Optional.of(library.getFunction(symbol));
    } catch (UnsatisfiedLinkError absent) {
      return Optional.empty();
    }
  }

  /** Why the library cannot be used, with the remedy; empty if it can. */
  public synchronized Optional<String> problem() {
    String problem = loaded ? null : Threads.<@Nullable String>detached(this::load);
    loaded = problem == null;
    return Optional.ofNullable(problem);
  }

  /** Loads the library, or throws {@link RdmaException} with {@code UNAVAILABLE}. */
  public void require() {
    String problem = loaded ? null : problem().orElse(null);
    if (problem != null) {
      throw new RdmaException(RdmaException.Reason.UNAVAILABLE, problem);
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
    return Pointer.nativeValue(lookUp(NativeLibrary.getInstance(soname), name).orElse(null));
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
      return unavailable(soname, gist(e), remedy);
    }
  }

  /** Why JNA itself cannot be used, with the remedy; null if it can. */
  public static synchronized @Nullable String startJna() {
    // Only the first failure has the cause; later ones are NoClassDefFoundError.
    if (jnaProblem == null) {
      jnaProblem = Threads.detached(Jna::start).orElse("");
    }
    return jnaProblem.isEmpty() ? null : jnaProblem;
  }

  private static String unavailable(String what, String problem, String remedy) {
    return "%s is unavailable (%s): %s".formatted(what, problem, remedy);
  }

  static String gist(Throwable e) {
    Throwable told = e.getMessage() == null && e.getCause() != null ? e.getCause() : e;
    return Text.oneLine(
        String.valueOf(told.getMessage()).lines().limit(2).collect(Collectors.joining(" ")));
  }
}
