package io.mkey4j.netty;

import io.netty.buffer.AbstractByteBufTest;
import io.netty.buffer.ByteBuf;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;

/** Netty's own tests of a {@code ByteBuf}. {@link MatrixTest} runs them. */
class ByteBufContract extends AbstractByteBufTest {
  private static SimulatedPool sim;

  @BeforeAll
  static void openPool() {
    sim = new SimulatedPool("1g");
  }

  @AfterAll
  static void closePool() {
    sim.close();
  }

  @Override
  protected ByteBuf newBuffer(int capacity, int maxCapacity) {
    return sim.allocator.directBuffer(capacity, maxCapacity);
  }
}
