package io.mkey4j.spark;

import com.codahale.metrics.Gauge;
import com.codahale.metrics.MetricRegistry;
import io.mkey4j.ksm.DomainStats;
import org.apache.spark.metrics.source.Source;

/** What an executor reports to Spark's metrics system, also if it has no device. */
final class ShuffleMetrics implements Source {
  static final String NAME = "mkey4j";

  private final MetricRegistry registry = new MetricRegistry();

  ShuffleMetrics(RdmaShuffleManager manager, Fallbacks fallbacks) {
    gauge("rdmaBytesRead", manager::rdmaBytesRead);
    gauge("pinnedBytes", () -> manager.domainStats().map(DomainStats::pinnedBytes).orElse(0L));
    for (Fallbacks.Kind kind : Fallbacks.Kind.values()) {
      gauge("fallbacks." + kind.metric, () -> fallbacks.count(kind));
    }
  }

  @Override
  public String sourceName() {
    return NAME;
  }

  @Override
  public MetricRegistry metricRegistry() {
    return registry;
  }

  private void gauge(String name, Gauge<Long> value) {
    registry.register(name, value);
  }
}
