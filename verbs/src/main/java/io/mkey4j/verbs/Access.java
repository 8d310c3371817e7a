package io.mkey4j.verbs;

import static java.util.Objects.requireNonNull;

import io.mkey4j.verbs.internal.ibv.VerbsAbi;
import java.util.List;
import java.util.StringJoiner;
import java.util.stream.IntStream;

/**
 * The rights of a key. Every key allows local reads, and remote writes and atomics bring local
 * write with them, as verbs requires. Equal rights are the same instance.
 */
public final class Access {
  private static final List<String> NAMES =
      List.of("LOCAL_WRITE", "REMOTE_WRITE", "REMOTE_READ", "REMOTE_ATOMIC");
  private static final Access[] BY_FLAGS =
      IntStream.range(0, 16).mapToObj(Access::new).toArray(Access[]::new);

  /** The card may read the memory for this process: the source of a send or an RDMA write. */
  public static final Access LOCAL_READ = BY_FLAGS[0];

  /** The card may write the memory for this process: the target of a receive or an RDMA read. */
  public static final Access LOCAL_WRITE = BY_FLAGS[VerbsAbi.ACCESS_LOCAL_WRITE];

  /** A peer may read. */
  public static final Access REMOTE_READ = BY_FLAGS[VerbsAbi.ACCESS_REMOTE_READ];

  /** A peer may write. */
  public static final Access REMOTE_WRITE = fromVerbsFlags(VerbsAbi.ACCESS_REMOTE_WRITE);

  /** A peer may read and write. */
  public static final Access REMOTE_READ_WRITE = REMOTE_READ.plus(REMOTE_WRITE);

  /** A peer may fetch-and-add and compare-and-swap. */
  public static final Access REMOTE_ATOMIC = fromVerbsFlags(VerbsAbi.ACCESS_REMOTE_ATOMIC);

  private final int flags;

  private Access(int flags) {
    this.flags = flags;
  }

  /**
   * The rights named by {@code IBV_ACCESS_*} flags.
   *
   * @throws IllegalArgumentException if a flag other than the four rights is set
   */
  public static Access fromVerbsFlags(int flags) {
    if (flags < 0 || flags >= BY_FLAGS.length) {
      throw new IllegalArgumentException(
          "access flags 0x%x hold more than the four rights (0xf)".formatted(flags));
    }
    boolean writes = (flags & (VerbsAbi.ACCESS_REMOTE_WRITE | VerbsAbi.ACCESS_REMOTE_ATOMIC)) != 0;
    return BY_FLAGS[writes ? flags | VerbsAbi.ACCESS_LOCAL_WRITE : flags];
  }

  /** These rights as {@code IBV_ACCESS_*} flags. */
  public int verbsFlags() {
    return flags;
  }

  /** The rights that either has. */
  public Access plus(Access other) {
    requireNonNull(other, "other");
    return BY_FLAGS[flags | other.flags];
  }

  /** Whether this has every right of {@code other}. */
  public boolean includes(Access other) {
    requireNonNull(other, "other");
    return (other.flags & ~flags) == 0;
  }

  /** Whether a peer may do anything. */
  public boolean isRemote() {
    return (flags & ~VerbsAbi.ACCESS_LOCAL_WRITE) != 0;
  }

  @Override
  public String toString() {
    StringJoiner text = new StringJoiner("+").setEmptyValue("LOCAL_READ");
    for (int bit = 0; bit < NAMES.size(); bit++) {
      if ((flags >> bit & 1) != 0) {
        text.add(NAMES.get(bit));
      }
    }
    return text.toString();
  }
}
