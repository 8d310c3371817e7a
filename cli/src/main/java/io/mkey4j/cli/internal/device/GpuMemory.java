package io.mkey4j.cli.internal.device;

import io.mkey4j.gpu.Gpu;
import io.mkey4j.gpu.GpuBridge;
import io.mkey4j.gpu.GpuBuffer;
import io.mkey4j.gpu.Vendor;
import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.ksm.ProgressListener;
import io.mkey4j.ksm.Registration;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.internal.util.Teardown;
import java.nio.ByteBuffer;

/** An allocation on a vendor's first GPU. */
public final class GpuMemory implements TestMemory {
  private final GpuBridge bridge;
  private final Gpu gpu;
  private final GpuBuffer buffer;
  private final long offset;

  public GpuMemory(KeyDomain domain, Vendor vendor, long size, long offset) {
    this.bridge = GpuBridge.on(domain);
    this.offset = offset;
    try {
      gpu = bridge.gpus(vendor).get(0);
      buffer = gpu.allocate(Math.max(size, offset + size));
    } catch (Throwable e) {
      Teardown.undo(e, bridge::close);
      throw e;
    }
  }

  @Override
  public long address() {
    return buffer.address() + offset;
  }

  @Override
  public String describe() {
    // The stand-in drivers' launcher sets this.
    return "%s device memory (GPU %s%s)"
        .formatted(
            gpu.vendor(),
            gpu.ordinal(),
            System.getenv("GPU_STANDIN_DIR") == null ? "" : ", a stand-in");
  }

  @Override
  public Registration register(KeyDomain domain, long size, ProgressListener progress) {
    return bridge.register(address(), size, Access.REMOTE_READ_WRITE);
  }

  @Override
  public byte[] get(long address, int length) {
    byte[] bytes = new byte[length];
    bridge.copyToHost(ByteBuffer.wrap(bytes), address);
    return bytes;
  }

  @Override
  public void put(long address, byte[] bytes) {
    bridge.copyToGpu(address, ByteBuffer.wrap(bytes));
  }

  @Override
  public void close() {
    Teardown.all(buffer::close, bridge::close);
  }
}
