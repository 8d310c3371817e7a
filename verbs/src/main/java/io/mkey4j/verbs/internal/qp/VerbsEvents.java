package io.mkey4j.verbs.internal.qp;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import com.sun.jna.Native;
import io.mkey4j.verbs.internal.ffi.Library;
import io.mkey4j.verbs.internal.ffi.Structs;
import io.mkey4j.verbs.internal.ibv.Ibv;
import io.mkey4j.verbs.internal.ibv.VerbsPd;
import io.mkey4j.verbs.internal.os.Errno;
import io.mkey4j.verbs.internal.os.Libc;
import io.mkey4j.verbs.internal.os.SocketAbi;
import io.mkey4j.verbs.internal.seam.CompletionEvents;
import java.nio.ByteBuffer;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.TimeUnit;

/** A completion channel of libibverbs, and an eventfd that ends a wait for it. */
final class VerbsEvents implements CompletionEvents {
  private static final Library LIBRARY = Library.libc(() -> C.class);

  private final VerbsPd pd;
  private final long channel;
  private final int wakeFd;
  private final ByteBuffer polled = Structs.of(2 * SocketAbi.POLLFD_SIZE);
  private final Map<Long, Runnable> byQueue = new ConcurrentHashMap<>();
  private final long[] queue = new long[1];
  private final long[] unused = new long[1];

  @GuardedBy("this")
  private boolean closed;

  VerbsEvents(VerbsPd pd) {
    LIBRARY.require();
    this.pd = pd;
    wakeFd = C.eventfd(0, MessageAbi.EVENTFD_FLAGS);
    if (wakeFd < 0) {
      throw Errno.failure("eventfd", Native.getLastError());
    }
    channel = Ibv.ibv_create_comp_channel(pd.ibvContext());
    if (channel == 0) {
      int errno = Native.getLastError();
      Libc.close(wakeFd);
      throw pd.loss().failure("ibv_create_comp_channel", errno);
    }
    pd.made();
    int fd = Structs.intAt(channel + MessageAbi.CHANNEL_FD);
    C.fcntl(fd, MessageAbi.F_SETFL, MessageAbi.O_NONBLOCK);
    watch(0, fd);
    watch(1, wakeFd);
  }

  /** The {@code struct ibv_comp_channel}. */
  long pointer() {
    return channel;
  }

  void add(long cq, Runnable action) {
    byQueue.put(cq, action);
  }

  void remove(long cq) {
    byQueue.remove(cq);
  }

  @Override
  public void await(long nanos) {
    long millis = nanos == 0 ? 0 : TimeUnit.NANOSECONDS.toMillis(nanos - 1) + 1;
    if (C.poll(Structs.bytes(polled), 2, (int) Math.min(millis, Integer.MAX_VALUE)) <= 0) {
      return;
    }
    if (result(1) != 0) {
      C.eventfd_read(wakeFd, unused);
    }
    if ((result(0) & ~SocketAbi.POLLIN) != 0) {
      // Linux ends the channel with its device (core/uverbs_main.c, ib_uverbs_event_poll).
      watch(0, -1);
      pd.loss().probe();
    } else if (result(0) != 0) {
      takeEvents();
    }
  }

  @Override
  public synchronized void wakeUp() {
    if (!closed) {
      C.eventfd_write(wakeFd, 1);
    }
  }

  @Override
  public void close() {
    synchronized (this) {
      closed = true;
      Libc.close(wakeFd);
    }
    int errno = Ibv.ibv_destroy_comp_channel(channel);
    // It stays busy with the completion queues that a lost device would not release.
    if (errno != 0 && pd.loss().isKnown()) {
      Libc.close(Structs.intAt(channel + MessageAbi.CHANNEL_FD));
    }
    pd.freed(errno, "ibv_destroy_comp_channel");
  }

  // Destroying a completion queue waits until its events are acknowledged.
  private void takeEvents() {
    for (int left = byQueue.size();
        left >= 0 && Ibv.ibv_get_cq_event(channel, queue, unused) == 0;
        left--) {
      Runnable action = byQueue.get(queue[0]);
      Ibv.ibv_ack_cq_events(queue[0], 1);
      if (action != null) {
        action.run();
      }
    }
  }

  private void watch(int place, int fd) {
    int at = place * SocketAbi.POLLFD_SIZE;
    polled.putInt(at, fd).putShort(at + SocketAbi.POLLFD_EVENTS, (short) SocketAbi.POLLIN);
  }

  private int result(int place) {
    return polled.getShort(place * SocketAbi.POLLFD_SIZE + SocketAbi.POLLFD_RESULT);
  }

  private static final class C {
    static native int poll(byte[] fds, long count, int millis);

    static native int fcntl(int fd, int command, long argument);

    static native int eventfd(int count, int flags);

    static native int eventfd_read(int fd, long[] count);

    static native int eventfd_write(int fd, long count);
  }
}
