package io.mkey4j.testkit;

import com.sun.jna.NativeLibrary;

/** The functions that the preloaded stand-in exports. */
final class Standin {
  private Standin() {}

  static int call(String function, Object... arguments) {
    return function(function).invokeInt(arguments);
  }

  static long count(String function) {
    return function(function).invokeLong(new Object[0]);
  }

  static long get(String name) {
    long[] value = new long[1];
    checkSwitch(name, call("standin_get", name, value));
    return value[0];
  }

  static void set(String name, long value) {
    checkSwitch(name, call("standin_set", name, value));
  }

  private static void checkSwitch(String name, int errno) {
    if (errno != 0) {
      throw new IllegalArgumentException("the stand-in has no switch " + name);
    }
  }

  private static com.sun.jna.Function function(String name) {
    try {
      return NativeLibrary.getProcess().getFunction(name);
    } catch (UnsatisfiedLinkError e) {
      throw new IllegalStateException(
          "the stand-in is not loaded (no " + name + "): run under testbed/connectx-standin/run",
          e);
    }
  }
}
