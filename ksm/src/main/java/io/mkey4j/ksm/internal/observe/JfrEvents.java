package io.mkey4j.ksm.internal.observe;

import io.mkey4j.ksm.internal.pin.PinnedRange;
import io.mkey4j.ksm.internal.pin.Registrar;
import io.mkey4j.ksm.internal.spi.RegistrationSpec;
import java.util.Objects;
import java.util.function.Supplier;
import jdk.jfr.Category;
import jdk.jfr.DataAmount;
import jdk.jfr.Event;
import jdk.jfr.FlightRecorder;
import jdk.jfr.Label;
import jdk.jfr.MemoryAddress;
import jdk.jfr.Name;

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

    public static Registrar.Outcome around(
        String device, RegistrationSpec spec, Supplier<Registrar.Outcome> work) {
      Registered event = new Registered();
      event.begin();
      Registrar.Outcome outcome = work.get();
      event.device = device;
      event.reason = Objects.toString(spec.reason(), "none");
      event.address = spec.address();
      event.length = spec.length();
      event.strategy = outcome.plan().strategy().toString();
      event.regions = outcome.pinned().regionCount();
      event.commit();
      return outcome;
    }
  }

  /** A range was released. */
  @Name("mkey4j.Release")
  @Label("Release")
  public static final class Released extends RangeEvent {
    @Label("Device")
    String device = "";

    public static void around(String device, PinnedRange pinned, Runnable work) {
      Released event = new Released();
      event.begin();
      work.run();
      event.device = device;
      event.address = pinned.address();
      event.length = pinned.length();
      event.commit();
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
