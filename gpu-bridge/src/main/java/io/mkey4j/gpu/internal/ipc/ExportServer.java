package io.mkey4j.gpu.internal.ipc;

import io.mkey4j.gpu.GpuBridge;
import io.mkey4j.ksm.internal.lifecycle.Waits;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.internal.ffi.Structs;
import io.mkey4j.verbs.internal.os.UnixSocket;
import io.mkey4j.verbs.internal.util.Text;
import io.mkey4j.verbs.internal.util.Threads;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Collection;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Queue;
import java.util.Set;
import java.util.UUID;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;
import java.util.function.Consumer;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * The thread that answers importers. It never waits for one of them: a client that has not asked
 * yet has a deadline, and one that has stays connected, to learn when memory or this process goes.
 */
final class ExportServer {
  private static final Logger LOG = LoggerFactory.getLogger(GpuBridge.class);
  private static final long PATIENCE_NANOS = TimeUnit.SECONDS.toNanos(2);
  private static final int MAX_SILENT = 64;

  /** Judges a token, and passes the reply on while its descriptor is open. */
  interface Judge {
    void judge(IpcToken token, Consumer<Reply> outcome);
  }

  private final Judge judge;
  private final @Nullable Path file;
  private final List<UnixSocket> listeners = new ArrayList<>(2);
  private final Map<UnixSocket, Long> deadlines = new LinkedHashMap<>();
  private final Set<UnixSocket> answered = new HashSet<>();
  private final Queue<Notice> notices = new ConcurrentLinkedQueue<>();
  private final Doorbell doorbell = new Doorbell();
  private final Thread thread = Threads.daemon("mkey4j-gpu-exports", this::serve);
  private volatile boolean stopped;

  /** Listens on an abstract address, and in the folder too if there is one. */
  ExportServer(UUID endpoint, @Nullable Path folder, Judge judge) {
    this.judge = judge;
    this.file = folder == null ? null : UnixSocket.fileOf(endpoint, folder);
    try {
      listeners.add(UnixSocket.listen(endpoint, null));
      if (folder != null) {
        listeners.add(listenIn(folder, endpoint));
      }
      thread.start();
    } catch (Throwable e) {
      release();
      throw e;
    }
  }

  /** Tells every importer, without waiting. */
  void tell(Notice notice) {
    notices.add(notice);
    doorbell.ring();
  }

  /** Call it once. */
  void stop() {
    stopped = true;
    doorbell.ring();
    Waits.join(thread);
    release();
  }

  static void remove(Path socket) {
    try {
      Files.deleteIfExists(socket);
    } catch (IOException e) {
      LOG.debug("cannot remove {}", Text.oneLine(socket), e);
    }
  }

  private static UnixSocket listenIn(Path folder, UUID endpoint) {
    try {
      return UnixSocket.listen(endpoint, folder);
    } catch (RdmaException | UncheckedIOException e) {
      throw new RdmaException(
          RdmaException.Reason.UNAVAILABLE,
          "cannot listen in gpu.socket_dir, %s: %s".formatted(Text.oneLine(folder), e.getMessage()),
          0,
          0,
          0,
          e);
    }
  }

  private void release() {
    if (file != null) {
      remove(file);
    }
    sockets().forEach(UnixSocket::close);
    doorbell.close();
  }

  private List<UnixSocket> sockets() {
    return Stream.of(answered, deadlines.keySet(), listeners)
        .<UnixSocket>flatMap(Collection::stream)
        .toList();
  }

  private void serve() {
    while (!stopped) {
      try {
        for (UnixSocket ready :
            doorbell.awaitAny(sockets(), notices.isEmpty() ? millisToDeadline() : 0)) {
          if (stopped) {
            return;
          }
          if (listeners.contains(ready)) {
            accept(ready);
          } else if (answered.remove(ready)) {
            ready.close();
          } else if (deadlines.remove(ready) != null) {
            answer(ready);
          }
        }
        for (Notice notice; (notice = notices.poll()) != null; ) {
          tellAll(notice);
        }
        while (!deadlines.isEmpty() && (deadlines.size() > MAX_SILENT || millisToDeadline() == 0)) {
          UnixSocket oldest = deadlines.keySet().iterator().next();
          deadlines.remove(oldest);
          oldest.close();
        }
      } catch (RuntimeException e) {
        LOG.debug("cannot accept an importer: {}", e.getMessage());
        // With no descriptor left, accept fails at once for as long as that lasts.
        LockSupport.parkNanos(TimeUnit.MILLISECONDS.toNanos(10));
      }
    }
  }

  private void tellAll(Notice notice) {
    for (UnixSocket importer : List.copyOf(answered)) {
      try {
        notice.send(importer);
      } catch (RdmaException fullOrGone) {
        // It takes this for a notice about everything.
        answered.remove(importer);
        importer.close();
      }
    }
  }

  private int millisToDeadline() {
    return deadlines.isEmpty()
        ? -1
        : (int)
            Math.max(
                0,
                TimeUnit.NANOSECONDS.toMillis(
                    deadlines.values().iterator().next() - System.nanoTime()));
  }

  private void accept(UnixSocket listener) {
    deadlines.put(listener.accept(), System.nanoTime() + PATIENCE_NANOS);
  }

  private void answer(UnixSocket client) {
    try {
      if (client.peerIsThisUser()) {
        IpcToken token =
            IpcToken.decode(Structs.bytes(client.receive(IpcToken.SIZE + 1, false).bytes()));
        judge.judge(
            token,
            reply -> {
              reply.send(client);
              if (reply.verdict() == Reply.VALID) {
                answered.add(client);
              }
            });
      }
    } catch (RuntimeException e) {
      LOG.debug("a request for GPU memory failed: {}", e.getMessage());
    } finally {
      if (!answered.contains(client)) {
        client.close();
      }
    }
  }
}
