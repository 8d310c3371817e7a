package io.mkey4j.verbs.internal.os;

import static io.mkey4j.verbs.internal.os.WatchAbi.*;

import com.sun.jna.Function;
import com.sun.jna.NativeLibrary;
import com.sun.jna.Platform;
import com.sun.jna.Pointer;
import io.mkey4j.verbs.internal.ffi.Library;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Optional;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.LongStream;

/**
 * A thread that the JVM does not know, which repeats a list of libc calls until the process ends.
 * It takes no lock, allocates nothing, and never stops for a safepoint. Each call is a {@code
 * ucontext_t} whose {@code uc_link} is the next.
 */
public final class NativeLoop {
  /** One call, with integer and pointer arguments. */
  record Call(String function, List<Long> arguments) {
    static Call of(String function, long... arguments) {
      return new Call(function, LongStream.of(arguments).boxed().toList());
    }
  }

  private static final int OLDEST_GLIBC = 28;
  private static final int NEWEST_GLIBC = 41;
  private static final Pattern GLIBC = Pattern.compile("2\\.(\\d{1,3})\\b");
  private static final int STACK_SIZE = 64 << 10;

  // When a call returns, glibc pushes two words where its stack arguments were. Four unused ones
  // keep those off the return address, so that the context can be entered again.
  private static final int ARGUMENTS = 10;

  private NativeLoop() {}

  /** Why the loop may not run here. Where it broke it would crash, so only tested hosts qualify. */
  public static Optional<String> obstacle() {
    Libc.LIBRARY.require();
    if (!Platform.ARCH.equals("x86-64")) {
      return Optional.of("its reader is tested on x86-64 alone, and this is " + Platform.ARCH);
    }
    return obstacleIn(
        Library.lookUp(NativeLibrary.getProcess(), "gnu_get_libc_version")
            .map(version -> version.invokeString(new Object[0], false))
            .orElse(""));
  }

  static Optional<String> obstacleIn(String glibc) {
    Matcher version = GLIBC.matcher(glibc);
    int minor = version.lookingAt() ? Integer.parseInt(version.group(1)) : 0;
    return minor >= OLDEST_GLIBC && minor <= NEWEST_GLIBC
        ? Optional.empty()
        : Optional.of(
            "its reader is tested with glibc 2.%s to 2.%s, and this is %s"
                .formatted(
                    OLDEST_GLIBC,
                    NEWEST_GLIBC,
                    glibc.isEmpty() ? "another libc" : "glibc " + glibc));
  }

  static void start(String name, Call... calls) {
    long contextSize = (long) CONTEXT_PAGES * Libc.pageSize();
    long stride = contextSize + STACK_SIZE;
    long first = Libc.mapAnonymous(calls.length * stride);
    for (int i = 0; i < calls.length; i++) {
      long address = first + i * stride;
      WatchCalls.check(WatchCalls.getcontext(address), "getcontext");
      WatchCalls.sigfillset(address + CONTEXT_SIGNAL_MASK);
      Pointer context = new Pointer(address);
      context.setLong(CONTEXT_LINK, first + (i + 1) % calls.length * stride);
      context.setLong(CONTEXT_STACK, address + contextSize);
      context.setLong(CONTEXT_STACK_SIZE, STACK_SIZE);
      List<Object> arguments =
          new ArrayList<>(List.of(context, function(calls[i].function()), ARGUMENTS));
      arguments.addAll(calls[i].arguments());
      arguments.addAll(Collections.nCopies(ARGUMENTS - calls[i].arguments().size(), 0L));
      function("makecontext").invokeVoid(arguments.toArray());
    }
    long[] thread = new long[1];
    int errno =
        function("pthread_create")
            .invokeInt(new Object[] {thread, 0L, function("setcontext"), first});
    if (errno != 0) {
      Libc.munmap(first, calls.length * stride);
      throw Errno.failure("pthread_create", errno);
    }
    function("pthread_setname_np").invokeInt(new Object[] {thread[0], name});
    // The caller may be a polling thread that has one processor to itself.
    byte[] processors = new byte[CPU_SET_SIZE];
    if (function("sched_getaffinity")
            .invokeInt(
                new Object[] {(int) ProcessHandle.current().pid(), (long) CPU_SET_SIZE, processors})
        == 0) {
      function("pthread_setaffinity_np")
          .invokeInt(new Object[] {thread[0], (long) CPU_SET_SIZE, processors});
    }
  }

  // Before glibc 2.34 some of these are in libpthread, which the JVM links.
  static Function function(String name) {
    return NativeLibrary.getProcess().getFunction(name);
  }
}
