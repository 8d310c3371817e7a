package io.mkey4j.verbs.internal.qp;

import io.mkey4j.verbs.Connection;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.internal.ibv.VerbsPd;
import io.mkey4j.verbs.internal.seam.PathOptions;
import io.mkey4j.verbs.internal.seam.Pd;
import java.net.InetAddress;
import java.util.List;
import java.util.Optional;

/** What a device's ports can do. A simulated one has one port, which always connects. */
public final class PortSurvey {
  private PortSurvey() {}

  public static List<InetAddress> addresses(Pd pd, int port) {
    return pd instanceof VerbsPd verbs
        ? Port.ranked(Port.gidsOf(verbs, port), null).stream()
            .flatMap(gid -> gid.addresses().stream())
            .distinct()
            .toList()
        : List.of();
  }

  /** Tries a queue pair that is connected to itself. The port may be {@link PathOptions#AUTO}. */
  public static Optional<String> connectObstacle(Pd pd, int port) {

    try (Connection trial = Connections.open(pd, PathOptions.at(port, null))) {
      trial.connect(trial.address());
      return Optional.empty();
    } catch (RdmaException e) {
      return Optional.of(String.valueOf(e.getMessage()));
    }
  }
}
