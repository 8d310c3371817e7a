package io.mkey4j.micrometer;

import static java.util.Objects.requireNonNull;

import io.micrometer.core.instrument.FunctionCounter;
import io.micrometer.core.instrument.FunctionTimer;
import io.micrometer.core.instrument.Gauge;
import io.micrometer.core.instrument.Meter;
import io.micrometer.core.instrument.MeterRegistry;
import io.micrometer.core.instrument.Tags;
import io.micrometer.core.instrument.TimeGauge;
import io.mkey4j.ksm.DomainStats;
import java.util.Collection;
import java.util.Queue;
import java.util.concurrent.TimeUnit;
import java.util.function.Function;
import java.util.function.Supplier;
import java.util.function.ToDoubleFunction;
import org.jspecify.annotations.Nullable;

/**
 * Registers the meters of one source of figures under the name {@code mkey4j}, and removes them
 * again.
 */
final class Meters<S> {
  static final String BYTES = "bytes";

  private static final String PREFIX = "mkey4j.";

  private final MeterRegistry registry;
  private final Tags tags;
  private final Supplier<S> source;
  private final Queue<Runnable> removals;

  /** Micrometer refers weakly to what it measures, so the functions hold the source. */
  Meters(MeterRegistry registry, Tags tags, Supplier<S> source, Queue<Runnable> removals) {
    this.registry = requireNonNull(registry, "registry");
    this.tags = tags;
    this.source = source;
    this.removals = removals;
  }

  static void removeAll(Queue<Runnable> removals) {
    for (Runnable removal = removals.poll(); removal != null; removal = removals.poll()) {
      removal.run();
    }
  }

  /** The same, with meters that are removed apart from the rest. */
  Meters<S> removedBy(Queue<Runnable> own) {
    return new Meters<>(registry, tags, source, own);
  }

  Meters<S> with(String key, String value) {
    return new Meters<>(registry, tags.and(key, value), source, removals);
  }

  /**
   * Registers the first gauge, and throws if the registry has it already. Only the registry knows
   * which tags are equal, since it may add its own.
   */
  void firstGauge(String name, @Nullable String unit, ToDoubleFunction<S> figure) {
    synchronized (registry) {
      Collection<Gauge> before = registry.find(PREFIX + name).gauges();
      Gauge gauge = newGauge(name, unit, figure);
      if (before.contains(gauge)) {
        throw new IllegalArgumentException(
            "the registry has %s%s with the tags %s: close its metrics, or give each a tag of its own"
                .formatted(PREFIX, name, tags));
      }
      keep(gauge);
    }
  }

  void gauge(String name, @Nullable String unit, ToDoubleFunction<S> figure) {
    keep(newGauge(name, unit, figure));
  }

  void counter(String name, @Nullable String unit, ToDoubleFunction<S> figure) {
    keep(
        FunctionCounter.builder(PREFIX + name, source, unused -> figure.applyAsDouble(source.get()))
            .baseUnit(unit)
            .tags(tags)
            .register(registry));
  }

  void timer(String name, Function<S, DomainStats.Timing> timing) {
    keep(
        FunctionTimer.builder(
                PREFIX + name,
                source,
                unused -> timing.apply(source.get()).count(),
                unused -> timing.apply(source.get()).time().toNanos(),
                TimeUnit.NANOSECONDS)
            .tags(tags)
            .register(registry));
    keep(
        TimeGauge.builder(
                PREFIX + name + ".max",
                source,
                TimeUnit.NANOSECONDS,
                unused -> timing.apply(source.get()).max().toNanos())
            .tags(tags)
            .register(registry));
  }

  private Gauge newGauge(String name, @Nullable String unit, ToDoubleFunction<S> figure) {
    return Gauge.builder(PREFIX + name, source, unused -> figure.applyAsDouble(source.get()))
        .baseUnit(unit)
        .tags(tags)
        .register(registry);
  }

  private void keep(Meter meter) {
    removals.add(() -> registry.remove(meter));
  }
}
