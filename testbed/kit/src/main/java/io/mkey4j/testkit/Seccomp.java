package io.mkey4j.testkit;

import com.sun.jna.Pointer;
import java.util.stream.LongStream;
import java.util.stream.Stream;

/** Forbids system calls, as a container's profile does. */
public final class Seccomp {
  private static final long LOAD_NUMBER = 0x20;
  private static final long SKIP_ONE_UNLESS_EQUAL = 0x0100_0015;
  private static final long RETURN_EPERM = 0x0005_0001L << 32 | 6;
  private static final long RETURN_ALLOW = 0x7fff_0000L << 32 | 6;
  private static final int PR_SET_SECCOMP = 22;
  private static final int PR_SET_NO_NEW_PRIVS = 38;
  private static final long MODE_FILTER = 2;

  private Seccomp() {}

  /** These calls then give EPERM, on this thread and those that it starts. */
  public static void forbid(long... numbers) {
    long[] program =
        Stream.of(
                LongStream.of(LOAD_NUMBER),
                LongStream.of(numbers)
                    .flatMap(
                        number ->
                            LongStream.of(number << 32 | SKIP_ONE_UNLESS_EQUAL, RETURN_EPERM)),
                LongStream.of(RETURN_ALLOW))
            .flatMapToLong(part -> part)
            .toArray();
    try (com.sun.jna.Memory filter = new com.sun.jna.Memory((long) program.length * Long.BYTES)) {
      filter.write(0, program, 0, program.length);
      Mapping.libc("prctl", PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L);
      Mapping.libc(
          "prctl",
          PR_SET_SECCOMP,
          MODE_FILTER,
          new long[] {program.length, Pointer.nativeValue(filter)});
    }
  }
}
