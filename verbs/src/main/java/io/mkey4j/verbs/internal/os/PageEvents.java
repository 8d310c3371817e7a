package io.mkey4j.verbs.internal.os;

import static io.mkey4j.verbs.internal.os.WatchAbi.*;

import com.sun.jna.Function;
import io.mkey4j.verbs.internal.ffi.Structs;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.stream.IntStream;

/**
 * The events of a userfaultfd, as a native thread hands them over. A Java thread cannot read them:
 * a {@code free} in the collector would wait for it while it waits for the collector.
 *
 * <p>For each event the thread raises {@code begun}, reads it, writes it to a pipe and raises
 * {@code done}. Nothing here is ever closed.
 */
public final class PageEvents {
  /** Told of pages that have gone. */
  public interface Listener {
    void gone(long start, long end);

    /** Registered pages have arrived at an address of which nobody asked. */
    default void arrived(long start, long end) {}
  }

  private static final VarHandle INT =
      MethodHandles.byteBufferViewVarHandle(int[].class, ByteOrder.nativeOrder());
  private static final int BATCH = 64;

  // Offsets in the page that the thread shares with Java.
  private static final int BEGUN = 0;
  private static final int DONE = 2 * SEMAPHORE_SIZE;
  private static final int POLLED = 4 * SEMAPHORE_SIZE;
  private static final int MESSAGE = POLLED + POLL_SIZE;

  private final Function lower = NativeLoop.function("sem_trywait");
  private final long page;
  private final ByteBuffer shared;
  private final int pipe;

  /** Starts the thread. */
  public PageEvents(Userfaultfd source) {
    page = Libc.mapAnonymous(Libc.pageSize());
    shared = Libc.view(page, Libc.pageSize()).putLong(POLLED, WatchCalls.forInput(source.fd));
    int[] ends = {-1, -1};
    try {
      WatchCalls.check(WatchCalls.pipe2(ends, PIPE_FLAGS), "pipe2");
      for (int semaphore : new int[] {BEGUN, DONE}) {
        NativeLoop.function("sem_init").invokeInt(new Object[] {page + semaphore, 0, 0});
      }
      NativeLoop.start(
          "mkey4j-uffd",
          NativeLoop.Call.of("poll", page + POLLED, 1, -1),
          NativeLoop.Call.of("sem_post", page + BEGUN),
          NativeLoop.Call.of("read", source.fd, page + MESSAGE, MESSAGE_SIZE),
          NativeLoop.Call.of("write", ends[1], page + MESSAGE, MESSAGE_SIZE),
          NativeLoop.Call.of("sem_post", page + DONE));
    } catch (Throwable e) {
      IntStream.of(ends).forEach(Libc::close);
      Libc.munmap(page, Libc.pageSize());
      throw e;
    }
    pipe = ends[0];
  }

  /** Whether every event that the thread has begun to read has been drained. */
  public boolean isDrained() {
    return count(BEGUN) == 0;
  }

  /** Waits until there may be something to drain, or for so long. */
  public void await(int millis) {
    WatchCalls.poll(new long[] {WatchCalls.forInput(pipe)}, 1, millis);
  }

  /** Hands over the events so far. They count as drained only once the listener has returned. */
  @SuppressWarnings(
      "ThreadPriorityCheck") // The writer is between two system calls, and may need this core.
  public synchronized void drain(Listener listener) {
    for (int left = count(BEGUN); left > 0; left -= BATCH) {
      int events = Math.min(left, BATCH);
      while (count(DONE) < events) {
        Thread.yield();
      }
      ByteBuffer messages = Structs.of(events * MESSAGE_SIZE);
      long read = WatchCalls.read(pipe, Structs.bytes(messages), messages.capacity());
      for (int at = 0; at < read; at += MESSAGE_SIZE) {
        deliver(messages, at, listener);
      }
      if (read < messages.capacity()) {
        // The pipe was full, so nothing says which pages went.
        listener.gone(0, Long.MAX_VALUE);
      }
      for (int i = 0; i < events; i++) {
        lower.invokeInt(new Object[] {page + DONE});
        lower.invokeInt(new Object[] {page + BEGUN});
      }
    }
  }

  private static void deliver(ByteBuffer messages, int at, Listener listener) {
    if (messages.get(at + MESSAGE_EVENT) == EVENT_REMAP) {
      long from = messages.getLong(at + REMAP_FROM);
      long to = messages.getLong(at + REMAP_TO);
      long length = messages.getLong(at + REMAP_LENGTH);
      listener.gone(from, from + length);
      listener.arrived(to, to + length);
    } else {
      listener.gone(messages.getLong(at + REMOVE_START), messages.getLong(at + REMOVE_END));
    }
  }

  // glibc keeps a semaphore's value in its first word. The start-up test sees it rise.
  private int count(int semaphore) {
    return (int) INT.getVolatile(shared, semaphore);
  }
}
