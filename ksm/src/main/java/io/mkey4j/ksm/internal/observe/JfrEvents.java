package io.mkey4j.ksm.internal.observe;

import java.util.Objects;
import jdk.jfr.Category;
import jdk.jfr.DataAmount;
import jdk.jfr.Event;
import jdk.jfr.FlightRecorder;
import jdk.jfr.Label;
import jdk.jfr.MemoryAddress;
import jdk.jfr.Name;
import jdk.jfr.Threshold;
import org.jspecify.annotations.Nullable;

/**
 * Flight Recorder events. No event class is loaded until a recording has started: loading one
 * starts the recorder, which is slow, and a runtime may not have it at all.
 */
public final class JfrEvents {
  private static final boolean PRESENT = ModuleLayer.boot().findModule("jdk.jfr").isPresent();

  private JfrEvents() {}

  public static boolean isOn() {
    return PRESENT && FlightRecorder.isInitialized();
  }

  /** An event with a range. Call its methods only if {@link #isOn}. */
  @Category("mkey4j")
  abstract static class RangeEvent extends Event {
    @Label("Address")
    @MemoryAddress
    long address;

    @Label("Length")
    @DataAmount
    long length;
  }

  /** A range was registered. */
  @Name("mkey4j.Registration")
  @Label("Registration")
  public static final class Registered extends RangeEvent {
    @Label("Device")
    String device = "";

    @Label("Reason")
    String reason = "";

    @Label("Strategy")
    String strategy = "";

    @Label("Memory Regions")
    int regions;

    public void commit(
        String device,
        @Nullable String reason,
        long address,
        long length,
        String strategy,
        int regions) {
      this.device = device;
      this.reason = Objects.toString(reason, "none");
      this.address = address;
      this.length = length;
      this.strategy = strategy;
      this.regions = regions;
      commit();
    }
  }

  /** A range was released. */
  @Name("mkey4j.Release")
  @Label("Release")
  public static final class Released extends RangeEvent {
    @Label("Device")
    String device = "";

    public void commit(String device, long address, long length) {
      this.device = device;
      this.address = address;
      this.length = length;
      commit();
    }
  }

  /** One of the {@link Calls} was long. */
  @Name("mkey4j.Wait")
  @Label("Wait")
  @Category("mkey4j")
  @Threshold("1 ms")
  static final class Waited extends Event {
    @Label("Kind")
    String kind = "";

    @Label("Subject")
    String subject = "";

    @Label("Length")
    @DataAmount
    long length;

    static Waited start() {
      Waited event = new Waited();
      event.begin();
      return event;
    }

    void commit(Object what, Object of, long bytes) {
      end();
      if (shouldCommit()) {
        kind = what.toString();
        subject = of.toString();
        length = bytes;
        commit();
      }
    }
  }

  /** A cache evicted an entry. */
  @Name("mkey4j.Eviction")
  @Label("Cache Eviction")
  public static final class Evicted extends RangeEvent {
    @Label("Cache")
    String cache = "";

    @Label("Cause")
    String cause = "";

    private Evicted() {}

    public static void record(String cache, long address, long length, String cause) {
      Evicted event = new Evicted();
      event.cache = cache;
      event.address = address;
      event.length = length;
      event.cause = cause;
      event.commit();
    }
  }
}
