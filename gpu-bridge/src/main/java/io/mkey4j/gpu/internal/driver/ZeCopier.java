package io.mkey4j.gpu.internal.driver;

import static io.mkey4j.gpu.internal.driver.ZeAbi.*;

import io.mkey4j.verbs.internal.ffi.Structs;
import java.nio.ByteBuffer;

/** One device's immediate command list, which only one thread may use at a time. */
final class ZeCopier {
  private static final long FOR_EVER = -1;

  private final Calls ze;
  private final long[] list = new long[1];
  private final long[] pool = new long[1];
  private final long[] event = new long[1];

  ZeCopier(Calls ze, long context, long device, boolean async) {
    this.ze = ze;
    ByteBuffer queue = ZeStructs.of(QUEUE, QUEUE_SIZE);
    queue.putInt(QUEUE_MODE, async ? MODE_ASYNCHRONOUS : MODE_SYNCHRONOUS);
    ze.call("zeCommandListCreateImmediate", context, device, Structs.bytes(queue), list);
    if (async) {
      try {
        createEvent(context, device);
      } catch (Throwable e) {
        close();
        throw e;
      }
    }
  }

  private void createEvent(long context, long device) {
    ByteBuffer one = ZeStructs.of(POOL, POOL_SIZE);
    one.putInt(POOL_FLAGS, HOST_VISIBLE).putInt(POOL_COUNT, 1);
    ze.call("zeEventPoolCreate", context, Structs.bytes(one), 1, new long[] {device}, pool);
    ByteBuffer scopes = ZeStructs.of(EVENT, EVENT_SIZE);
    scopes.putInt(EVENT_SIGNAL, SCOPE_HOST).putInt(EVENT_WAIT, SCOPE_HOST);
    ze.call("zeEventCreate", pool[0], Structs.bytes(scopes), event);
  }

  synchronized void copy(long to, long from, long length) {
    ze.call("zeCommandListAppendMemoryCopy", list[0], to, from, length, event[0], 0, 0L);
    if (event[0] != 0) {
      ze.call("zeEventHostSynchronize", event[0], FOR_EVER);
      ze.call("zeEventHostReset", event[0]);
    }
  }

  /** Each is destroyed whatever the others answer; they fail only on a lost device. */
  synchronized void close() {
    destroy("zeCommandListDestroy", list);
    destroy("zeEventDestroy", event);
    destroy("zeEventPoolDestroy", pool);
  }

  private void destroy(String function, long[] handle) {
    if (handle[0] != 0) {
      ze.status(function, handle[0]);
      handle[0] = 0;
    }
  }
}
