package io.mkey4j.cli.internal.selftest;

import io.mkey4j.cli.internal.device.Failure;
import io.mkey4j.mlx5.internal.command.RefusedCommand;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.internal.util.Text;
import java.util.Locale;
import java.util.Set;
import java.util.function.Supplier;

/**
 * How one check ended.
 *
 * @param command a refused firmware command in hex, or empty
 * @param conclusive whether it passed, or failed on an answer of the card's and not for lack of a
 *     feature, room or time
 */
public record Outcome(
    String name,
    Status status,
    String detail,
    String command,
    int syndrome,
    double seconds,
    boolean conclusive) {
  private static final Set<RdmaException.Reason> NO_ANSWER =
      Set.of(
          RdmaException.Reason.TIMEOUT,
          RdmaException.Reason.DEVICE_LOST,
          RdmaException.Reason.UNAVAILABLE);

  public enum Status {
    PASSED,
    FAILED,
    SKIPPED
  }

  /**
   * Runs a check that returns what it proved. If it is required, only an optional part may be
   * skipped.
   */
  public static Outcome of(String name, boolean required, Supplier<String> check) {
    long start = System.nanoTime();
    Status status = Status.FAILED;
    String detail;
    String command = "";
    int syndrome = 0;
    boolean conclusive = true;
    try {
      detail = check.get();
      status = Status.PASSED;
    } catch (Skip e) {
      conclusive = false;
      detail = String.valueOf(e.getMessage());
      if (required && !e.optional) {
        detail = "required, but " + detail;
      } else {
        status = Status.SKIPPED;
      }
      if (e.getSuppressed().length > 0) {
        status = Status.FAILED;
        detail = describe(e);
      }
    } catch (RuntimeException e) {
      detail = describe(e);
      for (Throwable cause = e; cause != null; cause = cause.getCause()) {
        conclusive &=
            !(cause instanceof RdmaException any
                && (any.isShortage() || NO_ANSWER.contains(any.reason())));
        if (cause instanceof RefusedCommand refused) {
          command = refused.hex();
        } else if (cause instanceof RdmaException rdma && rdma.syndrome() != 0) {
          syndrome = rdma.syndrome();
        }
      }
    }
    return new Outcome(
        name,
        status,
        Text.oneLine(detail.replace("\n", "; ")),
        command,
        syndrome,
        (System.nanoTime() - start) / 1e9,
        conclusive);
  }

  public String word() {
    return status.name().toLowerCase(Locale.ROOT);
  }

  public String evidence() {
    return command.isEmpty() ? "" : "syndrome 0x%x, command %s".formatted(syndrome, command);
  }

  private static String describe(RuntimeException e) {
    boolean expected = e instanceof Failure || e instanceof RdmaException || e instanceof Skip;
    StringBuilder text = new StringBuilder(String.valueOf(expected ? e.getMessage() : e));
    for (Throwable also : e.getSuppressed()) {
      text.append("; also: ").append(also.getMessage());
    }
    return text.toString();
  }
}
