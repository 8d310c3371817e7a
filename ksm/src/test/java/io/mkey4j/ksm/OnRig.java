package io.mkey4j.ksm;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.catchThrowable;

import io.mkey4j.sim.SimulatedDevice;
import io.mkey4j.testkit.Mapping;
import io.mkey4j.testkit.Rig;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.MemoryKey;
import io.mkey4j.verbs.RdmaException;
import java.lang.management.ManagementFactory;
import java.time.Duration;
import java.util.ArrayDeque;
import java.util.Arrays;
import java.util.Deque;
import java.util.List;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;
import java.util.function.BooleanSupplier;
import java.util.function.Consumer;
import org.junit.jupiter.api.AfterEach;

/** A test on the chosen rig. Closing the rig afterwards fails on anything leaked or suspect. */
public abstract class OnRig {
  protected static final int KIB = 1 << 10;
  protected static final int MIB = 1 << 20;
  protected static final long GIB = 1L << 30;
  protected static final Access RW = Access.REMOTE_READ_WRITE;
  protected static final Settings PLAIN =
      Settings.defaults()
          .with("ksm.threads", "4")
          .withStrict("ksm.grants", System.getProperty("testbed.grants", "auto"));

  protected static final Settings CREATED = PLAIN.with("ksm.grants", "created");

  /** Cut into chunks of 1 MiB where there is KSM, and prefaulted below 16 of them. */
  protected static final Settings CHUNKED =
      PLAIN
          .with("ksm.threshold", "0")
          .with("ksm.prefault_threshold", "0")
          .with("ksm.chunk_size", "1m");

  private final Deque<AutoCloseable> opened = new ArrayDeque<>();
  private Rig rig;

  @AfterEach
  final void closeAll() throws Exception {
    while (!opened.isEmpty()) {
      opened.pop().close();
    }
  }

  protected static Settings layout(boolean chunked) {
    return chunked ? CHUNKED : PLAIN;
  }

  protected final <T extends AutoCloseable> T closing(T resource) {
    opened.push(resource);
    return resource;
  }

  protected final Rig rig() {
    if (rig == null) {
      rig = closing(Rig.open());
    }
    return rig;
  }

  /** Runs this test on a simulator of its own. */
  protected final SimulatedDevice simulate(SimulatedDevice.Builder builder) {
    SimulatedDevice device = builder.build();
    rig = closing(Rig.of(device));
    return device;
  }

  protected final KeyDomain domain(Settings settings) {
    return closing(KeyDomain.on(rig().pd(), settings));
  }

  /** Untouched memory that outlives every domain of the test. */
  protected final Mapping untouched(long length) {
    Mapping mapping = Mapping.anonymous(length);
    opened.addLast(mapping);
    return mapping;
  }

  protected final Mapping random(long length) {
    Mapping mapping = untouched(length);
    mapping.fillRandom(length + opened.size());
    return mapping;
  }

  protected final byte[] read(MemoryKey key, long offset, int length) {
    return rig().peer().read(key.rkey(), key.iova() + offset, length);
  }

  protected final void write(MemoryKey key, long offset, byte... bytes) {
    rig().peer().write(key.rkey(), key.iova() + offset, bytes);
  }

  /** Checks that the key shows the memory from {@code offset} on, whole, and no byte beside it. */
  protected final void assertShowsExactly(MemoryKey key, Mapping memory, long offset) {
    int length = Math.toIntExact(key.length());
    // Across every MiB boundary, and all of it where that is cheap.
    int step = length <= 64 * KIB || !rig().name().equals("softroce") ? length : 64;
    assertThat(Arrays.mismatch(read(key, 0, step), memory.get(offset, step))).isEqualTo(-1);
    for (long at = MIB - offset % MIB; at < length; at += MIB) {
      assertThat(read(key, at - 1, 2)).isEqualTo(memory.get(offset + at - 1, 2));
    }
    assertThat(read(key, length - 1, 1)).isEqualTo(memory.get(offset + length - 1, 1));
    assertRefused(() -> read(key, -1, 1));
    assertRefused(() -> read(key, length, 1));
    assertRefused(() -> read(key, length - 1, 2));
  }

  protected static void assertRefused(Runnable access) {
    failure(RdmaException.Reason.ACCESS_REFUSED, access);
  }

  protected static boolean isRefused(Runnable access) {
    return catchThrowable(access::run) instanceof RdmaException e
        && e.reason() == RdmaException.Reason.ACCESS_REFUSED;
  }

  /** A scope that is about to expire, and was filled in time however slow the machine is. */
  protected static GrantScope expiring(KeyDomain domain, Consumer<GrantScope> fill) {
    for (Duration timeout = Duration.ofMillis(100); ; timeout = timeout.multipliedBy(2)) {
      GrantScope scope = domain.scope("expiring", timeout);
      try {
        fill.accept(scope);
        return scope;
      } catch (IllegalStateException e) {
        if (!scope.hasExpired()) {
          throw e;
        }
      }
    }
  }

  /** For what nothing signals, such as the end of a key at a peer. */
  protected static void awaitUntil(BooleanSupplier condition) {
    long deadline = System.nanoTime() + TimeUnit.SECONDS.toNanos(60);
    while (!condition.getAsBoolean()) {
      assertThat(System.nanoTime() - deadline).as("the condition came to hold").isNegative();
      LockSupport.parkNanos(100_000);
    }
  }

  protected static RdmaException failure(RdmaException.Reason reason, Runnable call) {
    Throwable thrown = catchThrowable(call::run);
    assertThat(thrown).isInstanceOf(RdmaException.class);
    RdmaException failure = (RdmaException) thrown;
    assertThat(failure.reason()).as(failure.getMessage()).isEqualTo(reason);
    return failure;
  }

  protected static void await(CountDownLatch latch) {
    try {
      assertThat(latch.await(60, TimeUnit.SECONDS)).as("the latch opened").isTrue();
    } catch (InterruptedException e) {
      throw new AssertionError(e);
    }
  }

  /** Returns once so many of the threads wait, with no time limit of their own. */
  protected static void awaitWaiting(List<Thread> threads, int count) {
    long deadline = System.nanoTime() + TimeUnit.SECONDS.toNanos(60);
    while (threads.stream().filter(each -> each.getState() == Thread.State.WAITING).count()
        < count) {
      assertThat(System.nanoTime() - deadline).as("%s threads came to wait", count).isNegative();
      Thread.onSpinWait();
    }
  }

  /** Collects garbage until the condition holds. */
  protected static void collectUntil(BooleanSupplier condition) {
    for (int round = 0; round < 200 && !condition.getAsBoolean(); round++) {
      System.gc();
      LockSupport.parkNanos(round * 1_000_000L);
    }
    assertThat(condition.getAsBoolean()).as("holds after collecting garbage").isTrue();
  }

  /** The heap bytes that this thread allocates in {@code work}. */
  protected static long allocatedBy(Runnable work) {
    var threads = (com.sun.management.ThreadMXBean) ManagementFactory.getThreadMXBean();
    long before = threads.getCurrentThreadAllocatedBytes();
    work.run();
    return threads.getCurrentThreadAllocatedBytes() - before;
  }
}
