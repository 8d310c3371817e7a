package io.mkey4j.verbs.internal.numa;

import io.mkey4j.verbs.internal.ffi.Library;
import io.mkey4j.verbs.internal.os.Libc;
import io.mkey4j.verbs.internal.util.MemoryLimits;
import io.mkey4j.verbs.internal.util.SystemFiles;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.BitSet;
import java.util.Optional;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * Where new pages are to lie: a thread's memory policy, or a preferred NUMA node. Immutable.
 *
 * <p>A thread takes it on only {@link #around} a call that faults pages in, so that an executor's
 * threads and a virtual thread's carrier are left as they were. Where policies are forbidden, as by
 * Docker's default profile, the thread runs for that time on those of the node's processors that
 * its own mask allows.
 */
public final class Placement {
  /**
   * Wherever the kernel likes. It is the only one on a machine with one node, and costs nothing.
   */
  public static final Placement ANYWHERE =
      new Placement(NumaAbi.MPOL_DEFAULT, new long[0], -1, null, false);

  private static final Library LIBRARY = Library.libc(() -> C.class);
  private static final Path NODES = Path.of("/sys/devices/system/node");
  private static final BitSet ONLINE =
      SystemFiles.numbers(SystemFiles.line(NODES.resolve("online")));

  // The kernel's largest configurations have 1,024 nodes and 8,192 processors.
  private static final int NODE_WORDS = 16;
  private static final int CPU_WORDS = 128;
  private static final long MAX_NODE = NODE_WORDS * Long.SIZE + 1;

  private static final boolean ARM = System.getProperty("os.arch").equals("aarch64");
  private static final long GET_POLICY = ARM ? ArmCalls.GET_MEMPOLICY : X86Calls.GET_MEMPOLICY;
  private static final long SET_POLICY = ARM ? ArmCalls.SET_MEMPOLICY : X86Calls.SET_MEMPOLICY;
  private static final long GET_CPU = ARM ? ArmCalls.GETCPU : X86Calls.GETCPU;

  private final int mode;
  private final long[] nodes;

  // -1 for a policy of the application's.
  private final int preferred;

  // It has this placement already.
  private final @Nullable Thread source;

  // False if it is only where a thread with no policy happened to run.
  private final boolean chosen;

  private Placement(
      int mode, long[] nodes, int preferred, @Nullable Thread source, boolean chosen) {
    this.mode = mode;
    this.nodes = nodes;
    this.preferred = preferred;
    this.source = source;
    this.chosen = chosen;
  }

  /** Where the pages would lie that this thread touched now. */
  public static Placement ofThisThread() {
    if (ONLINE.cardinality() < 2) {
      return ANYWHERE;
    }
    LIBRARY.require();
    int[] mode = new int[1];
    long[] nodes = new long[NODE_WORDS];
    boolean hasPolicy =
        C.syscall(GET_POLICY, mode, nodes, MAX_NODE, 0, 0) == 0 && mode[0] != NumaAbi.MPOL_DEFAULT;
    if (hasPolicy && mode[0] != NumaAbi.MPOL_LOCAL && !BitSet.valueOf(nodes).isEmpty()) {
      return new Placement(mode[0], nodes, -1, Thread.currentThread(), true);
    }
    long[] node = new long[1];
    C.syscall(GET_CPU, new int[1], node, 0, 0, 0);
    return preferring((int) node[0], Thread.currentThread(), hasPolicy);
  }

  /** That node first, and others once it is full. */
  public static Placement on(int node) {
    return ONLINE.cardinality() < 2 || node < 0 || !ONLINE.get(node)
        ? ANYWHERE
        : preferring(node, null, true);
  }

  /** Throws unless this machine has the node. */
  public static void checkNode(int node) {
    if (node < 0 || !(ONLINE.isEmpty() ? node == 0 : ONLINE.get(node))) {
      throw new IllegalArgumentException(
          "there is no NUMA node %s: this machine has %s"
              .formatted(node, ONLINE.isEmpty() ? "{0}" : ONLINE));
    }
  }

  /** This, unless it comes from a thread that has no policy and {@code node} is not -1. */
  public Placement orOn(int node) {
    return chosen || node < 0 ? this : on(node);
  }

  /**
   * The nodes that new pages at the address cannot leave, by their mapping's policy or else this.
   */
  public MemoryLimits.Binding binding(long address) {
    if (ONLINE.cardinality() < 2) {
      return MemoryLimits.Binding.NONE;
    }
    LIBRARY.require();
    int[] ownMode = new int[1];
    long[] ownNodes = new long[NODE_WORDS];
    boolean hasOwn =
        C.syscall(GET_POLICY, ownMode, ownNodes, MAX_NODE, address, NumaAbi.MPOL_F_ADDR) == 0
            && ownMode[0] != NumaAbi.MPOL_DEFAULT;
    return ((hasOwn ? ownMode[0] : mode) & ~NumaAbi.MPOL_MODE_FLAGS) == NumaAbi.MPOL_BIND
        ? new MemoryLimits.Binding(BitSet.valueOf(hasOwn ? ownNodes : nodes), !hasOwn)
        : MemoryLimits.Binding.NONE;
  }

  /** Runs a call that faults pages in, and that does not block in Java. */
  public <T> T around(Supplier<T> call) {
    if (mode == NumaAbi.MPOL_DEFAULT || Thread.currentThread().equals(source)) {
      return call.get();
    }
    LIBRARY.require();
    int[] ownMode = new int[1];
    long[] ownNodes = new long[NODE_WORDS];
    if (C.syscall(GET_POLICY, ownMode, ownNodes, MAX_NODE, 0, 0) != 0
        || C.syscall(SET_POLICY, mode, nodes, MAX_NODE) != 0) {
      return onProcessors(call);
    }
    try {
      return call.get();
    } finally {
      C.syscall(SET_POLICY, ownMode[0], ownNodes, MAX_NODE);
    }
  }

  /**
   * Where a range's pages were meant to go, and where a sample of them is; empty on a machine with
   * one node.
   */
  public Optional<String> describe(long address, long length) {
    if (mode == NumaAbi.MPOL_DEFAULT) {
      return Optional.empty();
    }
    BitSet found = nodesOf(address, length);
    return Optional.of(
        (preferred < 0
                ? "new pages followed the caller's NUMA policy"
                : "new pages were meant for NUMA node " + preferred)
            + (found.isEmpty()
                ? ", and the kernel does not say where they are"
                : ", and a sample of all lies on " + found));
  }

  private static BitSet nodesOf(long address, long length) {
    LIBRARY.require();
    BitSet found = new BitSet();
    int samples = (int) Math.min(16, Libc.pageBytes(address, length) / Libc.pageSize());
    int[] node = new int[1];
    for (int i = 0; i < samples; i++) {
      long at = address + length / samples * i;
      if (C.syscall(
              GET_POLICY,
              node,
              new long[NODE_WORDS],
              MAX_NODE,
              at,
              NumaAbi.MPOL_F_NODE | NumaAbi.MPOL_F_ADDR)
          == 0) {
        found.set(node[0]);
      }
    }
    return found;
  }

  private <T> T onProcessors(Supplier<T> call) {
    long[] own = new long[CPU_WORDS];
    long size = CPU_WORDS * Long.BYTES;
    if (preferred < 0 || C.sched_getaffinity(0, size, own) != 0) {
      return call.get();
    }
    // The kernel would let a thread leave its mask, but the operator has chosen that.
    BitSet allowed =
        SystemFiles.numbers(SystemFiles.line(NODES.resolve("node" + preferred + "/cpulist")));
    allowed.and(BitSet.valueOf(own));
    if (allowed.isEmpty()
        || C.sched_setaffinity(0, size, Arrays.copyOf(allowed.toLongArray(), CPU_WORDS)) != 0) {
      return call.get();
    }
    try {
      return call.get();
    } finally {
      C.sched_setaffinity(0, size, own);
    }
  }

  private static Placement preferring(int node, @Nullable Thread source, boolean chosen) {
    long[] nodes = new long[NODE_WORDS];
    nodes[node / Long.SIZE] = 1L << node;
    return new Placement(
        /* mode= */ NumaAbi.MPOL_PREFERRED, nodes, /* preferred= */ node, source, chosen);
  }

  private static final class C {
    static native long syscall(
        long number, int[] first, long[] second, long third, long fourth, long fifth);

    static native long syscall(long number, long mode, long[] nodes, long maxNode);

    static native int sched_getaffinity(int thread, long size, long[] processors);

    static native int sched_setaffinity(int thread, long size, long[] processors);
  }
}
