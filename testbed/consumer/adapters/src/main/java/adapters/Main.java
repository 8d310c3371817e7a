package adapters;

import io.mkey4j.arrow.RegisteredRootAllocator;
import io.mkey4j.ksm.BufferPool;
import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.ksm.Lease;
import io.mkey4j.netty.RegisteredByteBufAllocator;
import io.mkey4j.verbs.Access;
import io.netty.buffer.ByteBuf;
import org.apache.arrow.memory.ArrowBuf;

/** Leases a Netty buffer and an Arrow buffer, which share an arena but no remote key. */
public final class Main {
  public static void main(String[] arguments) {
    try (KeyDomain domain = KeyDomain.open("mlx5_0");
        BufferPool pool = domain.pool(Access.REMOTE_READ);
        RegisteredRootAllocator arrow = new RegisteredRootAllocator(pool);
        ArrowBuf column = arrow.buffer(8)) {
      RegisteredByteBufAllocator netty = new RegisteredByteBufAllocator(pool);
      ByteBuf message = netty.buffer().writeLong(42);
      column.writeLong(42);
      try (Lease first = netty.lease(message);
          Lease second = arrow.lease(column)) {
        if (first.iova() != message.memoryAddress()
            || second.iova() != column.memoryAddress()
            || first.lkey() != second.lkey()
            || first.rkey() == second.rkey()) {
          throw new AssertionError(domain.dump());
        }
      } finally {
        message.release();
      }
    }
  }
}
