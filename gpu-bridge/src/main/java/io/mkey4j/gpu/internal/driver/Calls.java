package io.mkey4j.gpu.internal.driver;

import com.sun.jna.Function;
import com.sun.jna.NativeLibrary;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.RdmaException.Reason;
import io.mkey4j.verbs.internal.ffi.DynamicLoader;
import io.mkey4j.verbs.internal.ffi.Library;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.BiFunction;
import java.util.stream.Collectors;
import org.jspecify.annotations.Nullable;

/**
 * Calls into one library whose functions return a status, 0 for success. Pointers and sizes must be
 * passed as {@code long}, and results come back in arrays.
 */
final class Calls {
  private final NativeLibrary library;
  private final Binding binding;
  private final BiFunction<Calls, Integer, @Nullable String> errorName;
  private final Map<String, Optional<Function>> functions = new ConcurrentHashMap<>();

  Calls(
      NativeLibrary library,
      Binding binding,
      BiFunction<Calls, Integer, @Nullable String> errorName) {
    this.library = library;
    this.binding = binding;
    this.errorName = errorName;
  }

  Optional<Function> optional(String name) {
    return functions.computeIfAbsent(name, symbol -> Library.lookUp(library, symbol));
  }

  boolean has(String name) {
    return optional(name).isPresent();
  }

  Function function(String name) {
    return optional(name)
        .orElseThrow(() -> new RdmaException(Reason.UNSUPPORTED, file() + " lacks " + name));
  }

  Path file() {
    return DynamicLoader.fileOf(library.getFunction(binding.required().get(0)));
  }

  /** Calls, and leaves the status to the caller. */
  int status(String name, Object... arguments) {
    return function(name).invokeInt(arguments);
  }

  /** Calls, and throws unless it succeeds. */
  void call(String name, Object... arguments) {
    int status = status(name, arguments);
    if (status != 0) {
      throw failure(status, name, arguments);
    }
  }

  /** Calls a function whose first argument receives a pointer, and returns that. */
  long create(String name, Object... rest) {
    long[] result = new long[1];
    Object[] arguments = new Object[rest.length + 1];
    arguments[0] = result;
    System.arraycopy(rest, 0, arguments, 1, rest.length);
    call(name, arguments);
    return result[0];
  }

  /** A call without which no device can be used. */
  void start(String name, Object... arguments) {
    int status = status(name, arguments);
    if (status != 0) {
      throw noDevice(name + " gave " + describe(status));
    }
  }

  RdmaException noDevice(String evidence) {
    return new RdmaException(
        Reason.UNAVAILABLE,
        "%s has no device (%s in %s): %s"
            .formatted(binding.vendor(), evidence, file(), binding.remedy()));
  }

  RdmaException failure(int status, String name, Object... arguments) {
    String shown = Arrays.stream(arguments).map(Calls::show).collect(Collectors.joining(", "));
    return new RdmaException(
        Reason.GPU_DRIVER, "%s(%s) failed: %s".formatted(name, shown, describe(status)));
  }

  private String describe(int status) {
    String name = errorName.apply(this, status);
    String code = status >>> 16 == 0 ? Integer.toString(status) : "0x%x".formatted(status);
    return name == null ? "error " + code : name + " (" + code + ")";
  }

  private static String show(Object argument) {
    if (argument instanceof Long value) {
      return "0x%x".formatted(value);
    }
    return argument instanceof Integer ? argument.toString() : "_";
  }
}
