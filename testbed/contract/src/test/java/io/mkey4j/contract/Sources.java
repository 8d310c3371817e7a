package io.mkey4j.contract;

import io.mkey4j.arrow.RegisteredRootAllocator;
import io.mkey4j.gpu.GpuBridge;
import io.mkey4j.gpu.GpuBuffer;
import io.mkey4j.gpu.Vendor;
import io.mkey4j.ksm.BufferPool;
import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.ksm.Lease;
import io.mkey4j.ksm.OwnedMemory;
import io.mkey4j.ksm.PooledBuffer;
import io.mkey4j.ksm.Settings;
import io.mkey4j.ksm.SharedBuffer;
import io.mkey4j.netty.RegisteredByteBufAllocator;
import io.mkey4j.testkit.Mapping;
import io.mkey4j.testkit.Rig;
import io.mkey4j.verbs.Access;
import io.netty.buffer.ByteBuf;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.EnumMap;
import java.util.Map;
import java.util.function.IntFunction;
import org.apache.arrow.memory.ArrowBuf;

/** Gives leases of each kind, whose bytes have neighbours on both sides. */
final class Sources implements AutoCloseable {
  enum Kind {
    POOLED,
    SHARED,
    NETTY,
    ARROW,
    FILE,
    UNKNOWN,
    ATTACHED,
    OWNED,
    GPU
  }

  static final Access READ = Access.REMOTE_READ;
  static final byte[] CONTENT = "the bytes of one block".getBytes(StandardCharsets.UTF_8);
  private static final int OFFSET = 100;
  private static final int SIZE = 9000;

  final Rig rig;
  final KeyDomain domain;
  final BufferPool pool;
  private final Path folder;
  private final Deque<AutoCloseable> opened = new ArrayDeque<>();
  private final Map<Kind, IntFunction<Lease>> makers = new EnumMap<>(Kind.class);
  private Runnable flushGpu = () -> {};

  Sources(Rig rig, Settings settings, Path folder) {
    this.rig = closing(rig);
    this.folder = folder;
    domain = closing(KeyDomain.on(rig.pd(), settings.with("pool.max_bytes", "2m")));
    pool = closing(domain.pool(READ));
  }

  <T extends AutoCloseable> T closing(T resource) {
    opened.push(resource);
    return resource;
  }

  /** A lease on the first {@code length} bytes of {@link #CONTENT}. Nothing else keeps them. */
  Lease lease(Kind kind, int length) {
    return makers.computeIfAbsent(kind, this::maker).apply(length);
  }

  Lease lease(Kind kind) {
    return lease(kind, CONTENT.length);
  }

  /** The regions that are left once everything idle has been released. */
  long regionsInUse() {
    pool.trim();
    domain.files().flush();
    domain.cache().flush();
    flushGpu.run();
    return domain.stats().regions();
  }

  @Override
  public void close() throws Exception {
    while (!opened.isEmpty()) {
      opened.pop().close();
    }
  }

  private IntFunction<Lease> maker(Kind kind) {
    byte[] all = ByteBuffer.allocate(SIZE).put(OFFSET, CONTENT).array();
    return switch (kind) {
      case POOLED ->
          length -> {
            try (PooledBuffer before = pool.take(1)) {
              PooledBuffer buffer = pool.take(length);
              buffer.view().put(CONTENT, 0, length);
              return buffer;
            }
          };
      case SHARED ->
          length -> {
            SharedBuffer shared = SharedBuffer.take(pool, SIZE);
            shared.buffer().view().put(all);
            Lease lease = shared.lease(OFFSET, length);
            shared.release();
            shared.release();
            return lease;
          };
      case NETTY ->
          length -> {
            RegisteredByteBufAllocator allocator = new RegisteredByteBufAllocator(pool);
            ByteBuf buffer = allocator.buffer(SIZE).writeBytes(all);
            Lease lease = allocator.lease(buffer, OFFSET, length);
            buffer.release();
            return lease;
          };
      case ARROW -> {
        RegisteredRootAllocator allocator = closing(new RegisteredRootAllocator(pool));
        yield length -> {
          try (ArrowBuf buffer = allocator.buffer(SIZE)) {
            buffer.writeBytes(all);
            return allocator.lease(buffer, OFFSET, length);
          }
        };
      }
      case FILE -> {
        Path file = write(all);
        yield length -> domain.files().acquire(file, OFFSET, length);
      }
      case UNKNOWN, ATTACHED -> {
        Mapping memory = Mapping.anonymous(SIZE);
        opened.addLast(memory);
        memory.put(0, all);
        if (kind == Kind.ATTACHED) {
          closing(domain.cache().attach(memory.address(), SIZE, READ));
        }
        yield cached(memory.address(), kind == Kind.ATTACHED);
      }
      case OWNED -> {
        OwnedMemory memory = closing(domain.allocate(SIZE, Access.LOCAL_WRITE));
        memory.view().put(all);
        yield cached(memory.address(), true);
      }
      case GPU -> {
        GpuBridge bridge = closing(GpuBridge.on(domain));
        GpuBuffer buffer = closing(bridge.gpus(Vendor.CUDA).get(0).allocate(SIZE));
        bridge.copyToGpu(buffer.address(), ByteBuffer.wrap(all));
        flushGpu = bridge::flush;
        yield length -> {
          bridge.acquire(buffer.address(), SIZE, READ).close();
          return bridge.acquire(buffer.address() + OFFSET, length, READ);
        };
      }
    };
  }

  // After a miss and a first hit, the lease is a hit that takes no lock, on a wider entry.
  private IntFunction<Lease> cached(long address, boolean warm) {
    return length -> {
      for (int round = 0; warm && round < 2; round++) {
        domain.cache().acquire(address, SIZE, READ).close();
      }
      return domain.cache().acquire(address + OFFSET, length, READ);
    };
  }

  private Path write(byte[] bytes) {
    try {
      return Files.write(folder.resolve("data"), bytes);
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }
}
