package io.mkey4j.gpu.internal.bridge;

import io.mkey4j.gpu.Gpu;
import io.mkey4j.gpu.GpuBuffer;
import io.mkey4j.gpu.NearbyCard;
import io.mkey4j.gpu.Vendor;
import io.mkey4j.gpu.internal.driver.Driver;
import io.mkey4j.gpu.internal.memory.Backend;
import io.mkey4j.gpu.internal.memory.Topology;
import io.mkey4j.ksm.internal.lifecycle.Node;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.internal.util.Ranges;
import io.mkey4j.verbs.internal.util.Teardown;
import java.nio.file.Path;
import java.util.List;
import java.util.UUID;

/** The one implementation of {@link Gpu}. */
record GpuDevice(Bridge bridge, Backend backend, Driver.Device device, Path sysfs) implements Gpu {
  @Override
  public Vendor vendor() {
    return backend.vendor();
  }

  @Override
  public int ordinal() {
    return device.ordinal();
  }

  @Override
  public UUID uuid() {
    return device.uuid();
  }

  @Override
  public String pciAddress() {
    return device.pciAddress();
  }

  @Override
  public List<NearbyCard> nearbyCards() {
    return Topology.rank(sysfs, pciAddress());
  }

  @Override
  public GpuBuffer allocate(long length) {
    Ranges.checkLength(length);
    return bridge.whileOpen(
        () -> {
          Buffer buffer = new Buffer(this, backend.driver().allocate(ordinal(), length), length);
          try {
            buffer.dependOn(bridge);
            bridge.own(buffer.address, length, buffer);
            return buffer;
          } catch (Throwable e) {
            Teardown.undo(e, buffer::close);
            throw e;
          }
        });
  }

  @Override
  public void prepareForRdma() {
    bridge.enter();
    try {
      backend.driver().prepareDevice(ordinal());
    } finally {
      bridge.exit();
    }
  }

  @Override
  public void flushRemoteWrites() {
    if (!bridge.whileOpen(() -> backend.driver().flushRemoteWrites(ordinal()))) {
      throw new RdmaException(
          RdmaException.Reason.UNSUPPORTED,
          "the driver of "
              + this
              + " has no call that is known to flush a card's writes: after its last write, have"
              + " the peer read a byte of the range by RDMA");
    }
  }

  @Override
  public String toString() {
    return vendor() + ":" + ordinal();
  }

  private static final class Buffer extends Node implements GpuBuffer {
    private final GpuDevice gpu;
    private final long address;
    private final long length;

    Buffer(GpuDevice gpu, long address, long length) {
      this.gpu = gpu;
      this.address = address;
      this.length = length;
    }

    @Override
    public long address() {
      checkOpen();
      return address;
    }

    @Override
    public long length() {
      return length;
    }

    @Override
    protected void deallocate() {
      gpu.bridge.forget(address, length);
      gpu.backend.driver().free(gpu.ordinal(), address);
    }

    @Override
    public String toString() {
      return "the buffer of %s bytes on %s".formatted(length, gpu);
    }
  }
}
