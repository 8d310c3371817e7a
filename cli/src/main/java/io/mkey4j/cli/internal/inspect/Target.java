package io.mkey4j.cli.internal.inspect;

import io.mkey4j.cli.internal.device.Failure;
import io.mkey4j.verbs.internal.util.SystemFiles;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.Map;

/**
 * Checks that a process may be attached to. The attach sends SIGQUIT, which would end most others.
 */
final class Target {
  private static final long SIGQUIT = 1 << 2;

  private Target() {}

  static void check(long pid) {
    Path process = Path.of("/proc", Long.toString(pid));
    Map<String, String> status = status(process);
    if (!Long.toString(pid).equals(status.get("Tgid"))) {
      throw new Failure("there is no process " + pid);
    } else if (!user(status).equals(user(status(Path.of("/proc/self"))))) {
      throw new Failure(
          "process %s is another user's, with uid %s: run mkey4j as that user"
              .formatted(pid, user(status)));
    } else if (SystemFiles.lines(process.resolve("maps")).stream()
        .noneMatch(line -> line.contains("/libjvm.so"))) {
      throw new Failure("process " + pid + " is not a JVM, or hides its mappings");
    } else if (status.getOrDefault("State", "").matches("[Tt].*")) {
      throw new Failure("process " + pid + " is stopped");
    }
    // Under -Xrs a JVM has no handler, and listens from its start.
    String innermostPid = status.getOrDefault("NSpid", "" + pid).replaceAll(".*\\s", "");
    if ((Long.parseUnsignedLong(status.getOrDefault("SigCgt", "0"), 16) & SIGQUIT) == 0
        && !Files.exists(process.resolve("root/tmp/.java_pid" + innermostPid))) {
      throw new Failure(
          "the JVM " + pid + " does not take an attach: it is starting, or has that switched off");
    }
  }

  private static String user(Map<String, String> status) {
    return status.getOrDefault("Uid", "").replaceAll("^\\d+\\s+(\\d+).*", "$1");
  }

  private static Map<String, String> status(Path process) {
    Map<String, String> fields = new HashMap<>();
    for (String line : SystemFiles.lines(process.resolve("status"))) {
      String[] field = line.split(":", 2);
      fields.put(field[0], field[field.length - 1].strip());
    }
    return fields;
  }
}
