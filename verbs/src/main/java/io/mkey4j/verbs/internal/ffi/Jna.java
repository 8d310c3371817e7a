package io.mkey4j.verbs.internal.ffi;

import com.sun.jna.Native;
import io.mkey4j.verbs.internal.util.Teardown;
import java.lang.invoke.MethodHandles;
import java.util.Arrays;
import java.util.Optional;
import java.util.regex.Pattern;

/** Starts whichever JNA the application's class path has, or says what is wrong with it. */
final class Jna {
  // Memory.close is from this version.
  private static final int[] OLDEST = {5, 12};

  // In pieces, so that a tool that relocates classes does not rewrite it.
  private static final String OWN_NAME = String.join(".", "com", "sun", "jna", "Native");

  private Jna() {}

  /** The problem, with its remedy; empty if JNA works. */
  static Optional<String> start() {
    return problem().map(why -> "JNA is unavailable " + why);
  }

  private static Optional<String> problem() {
    Class<?> type;
    try {
      type = Native.class;
    } catch (LinkageError absent) {
      return Optional.of(
          "(it is not on the class path of the loader that has mkey4j): add net.java.dev.jna:jna");
    }
    if (!type.getName().equals(OWN_NAME)) {
      return Optional.of(
          "(it has been relocated to %s): its native library knows only the original names, so leave it out of the relocation when shading"
              .formatted(type.getPackageName()));
    }
    try {
      Native.getLastError();
      // Not the constant, which the compiler would copy from the version that we build with.
      String version = String.valueOf(versionOf(type));
      return isOld(version)
          ? Optional.of(
              "(version %s comes first on the class path): mkey4j needs %s.%s or later"
                  .formatted(version, OLDEST[0], OLDEST[1]))
          : Optional.empty();
    } catch (ReflectiveOperationException hiddenBefore5) {
      return Optional.of(
          "(a version before 5 comes first on the class path): mkey4j needs %s.%s or later"
              .formatted(OLDEST[0], OLDEST[1]));
    } catch (Error e) {
      return Optional.of(
          "("
              + Library.gist(e)
              + "): it unpacks its own library into a temporary folder, so point -Djna.tmpdir at"
              + " one that is writable and not mounted noexec; on Java 24 and later also allow it"
              + " with --enable-native-access");
    }
  }

  // The constant is inherited from an interface that is not public.
  private static Object versionOf(Class<?> type) throws ReflectiveOperationException {
    try {
      return MethodHandles.lookup().findStaticGetter(type, "VERSION", String.class).invoke();
    } catch (ReflectiveOperationException e) {
      throw e;
    } catch (Throwable e) {
      throw Teardown.rethrow(e);
    }
  }

  private static boolean isOld(String version) {
    int[] numbers =
        Pattern.compile("\\d{1,9}")
            .matcher(version)
            .results()
            .limit(OLDEST.length)
            .mapToInt(number -> Integer.parseInt(number.group()))
            .toArray();
    return Arrays.compare(numbers, OLDEST) < 0;
  }
}
