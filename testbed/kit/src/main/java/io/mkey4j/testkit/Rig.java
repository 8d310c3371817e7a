package io.mkey4j.testkit;

import com.sun.jna.NativeLibrary;
import io.mkey4j.sim.SimulatedDevice;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.internal.os.LibcAbi;
import io.mkey4j.verbs.internal.qp.QueuePeer;
import io.mkey4j.verbs.internal.seam.Pd;
import io.mkey4j.verbs.internal.seam.Peer;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/**
 * A device to test against. Closing it fails the test if anything was leaked or misused, so open it
 * first and close it last.
 */
public abstract class Rig implements AutoCloseable {
  private final String name;
  private final List<Pd> pds = new ArrayList<>();
  private final Map<Pd, Peer> peers = new HashMap<>();
  private @Nullable Pd pd;
  private boolean closed;

  Rig(String name) {
    this.name = name;
  }

  /** The rig that the system property {@code testbed.rig} names. It fails if that is missing. */
  public static Rig open() {
    String name = System.getProperty("testbed.rig", "sim");
    return switch (name) {
      case "sim" ->
          of(
              SimulatedDevice.builder()
                  .relaxedOnly(Boolean.getBoolean("testbed.relaxedOnly"))
                  .build());
      case "standin" -> new StandinRig();
      case "softroce" -> new SoftRoceRig();
      default ->
          throw new IllegalArgumentException(
              "testbed.rig must be sim, standin or softroce, not " + name);
    };
  }

  /** A rig on the device's first PD, which is closed with it. */
  public static Rig of(SimulatedDevice device) {
    return new SimRig(device);
  }

  /** {@code sim}, {@code standin} or {@code softroce}. */
  public final String name() {
    return name;
  }

  /** The rig's PD. It is opened on first use, so switches set before that apply to it. */
  public final synchronized Pd pd() {
    checkOpen();
    if (pd == null) {
      pd = openFirstPd();
      pds.add(pd);
    }
    return pd;
  }

  /** Another PD on the device, closed with the rig. */
  public final synchronized Pd newPd() {
    checkOpen();
    Pd another = openPd();
    pds.add(another);
    return another;
  }

  /** The peer of {@link #pd}. */
  public final Peer peer() {
    return peer(pd());
  }

  /**
   * The peer of a PD. The rig owns it, so closing it does nothing. The stand-in's uses no queue
   * pair, and reaches the keys of every PD.
   */
  public final synchronized Peer peer(Pd target) {
    checkOpen();
    return new LentPeer(peers.computeIfAbsent(target, this::openPeer));
  }

  /** Whether KSM keys can be made. */
  public abstract boolean hasKsm();

  /** MRs made since the rig was opened and not released, without those of its peers. */
  public abstract long liveRegions();

  /** DevX keys made since the rig was opened and not destroyed. */
  public abstract long liveKeys();

  /** DevX keys made since the rig was opened. */
  public long keysCreated() {
    return 0;
  }

  /** MRs made since the rig was opened. Soft-RoCE cannot tell. */
  public abstract long regionsCreated();

  /** Sets a switch of the stand-in, with or without its {@code STANDIN_} prefix, until close. */
  public void set(String standinSwitch, long value) {
    throw new UnsupportedOperationException(
        name + " has no switch " + standinSwitch + ": only the stand-in has");
  }

  /**
   * Removes the device under every PD made so far. A new one then works. Soft-RoCE cannot do that.
   */
  public void loseDevice() {
    set("LOST", 1);
    set("LOST", 0);
  }

  /**
   * Stops each longer read or write of a connection after so many bytes; 0 lets them go on.
   * Soft-RoCE cannot do that.
   */
  public void pauseTransfersAfter(long bytes) {
    set("PAUSE_AFTER", bytes);
  }

  /**
   * Frees everything.
   *
   * @throws AssertionError if an MR or a key was left, or there is a new violation or warning
   */
  @Override
  public final synchronized void close() {
    if (closed) {
      return;
    }
    closed = true;
    List<String> problems = new ArrayList<>();
    attempt(problems, () -> audit(problems));
    peers.values().forEach(peer -> attempt(problems, peer::close));
    peers.clear();
    pds.forEach(each -> attempt(problems, () -> free(each)));
    restore();
    if (!problems.isEmpty()) {
      throw new AssertionError("on " + name + ": " + String.join("; ", problems));
    }
  }

  abstract Pd openPd();

  Pd openFirstPd() {
    return openPd();
  }

  Peer openPeer(Pd target) {
    return QueuePeer.open(target)
        .orElseThrow(() -> new IllegalStateException(name + " has no queue pairs"));
  }

  final synchronized int peerCount() {
    return peers.size();
  }

  /** The violations and warnings since the rig was opened. */
  abstract List<String> complaints();

  /** Frees a PD that still has keys. */
  void closeContext(Pd busy) {
    NativeLibrary.getInstance("libibverbs.so.1")
        .getFunction("ibv_close_device")
        .invokeInt(new Object[] {busy.ibvContext()});
  }

  void restore() {}

  private void audit(List<String> problems) {
    long regions = liveRegions();
    long keys = liveKeys();
    if (regions != 0 || keys != 0) {
      problems.add(regions + " MRs and " + keys + " DevX keys were left");
    }
    problems.addAll(complaints());
  }

  private void free(Pd target) {
    try {
      target.close();
    } catch (RdmaException e) {
      if (e.errno() == LibcAbi.EBUSY) {
        closeContext(target);
      }
      throw e;
    }
  }

  private static void attempt(List<String> problems, Runnable step) {
    try {
      step.run();
    } catch (RuntimeException e) {
      problems.add(e.toString());
    }
  }

  private void checkOpen() {
    if (closed) {
      throw new IllegalStateException("the rig is closed");
    }
  }
}
