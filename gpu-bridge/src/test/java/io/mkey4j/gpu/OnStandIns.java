package io.mkey4j.gpu;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.mkey4j.ksm.Features;
import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.ksm.ObservableCache;
import io.mkey4j.ksm.Settings;
import io.mkey4j.testkit.Rig;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.MemoryKey;
import io.mkey4j.verbs.RdmaException;
import java.nio.ByteBuffer;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.List;
import java.util.Random;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Tag;

/** A bridge over one stand-in driver and the stand-in card. Nothing may be left in either. */
@Tag("gpu")
abstract class OnStandIns {
  static final int MIB = 1 << 20;
  static final Access RW = Access.REMOTE_READ_WRITE;

  private final List<String> events = new ArrayList<>();
  private ObservableCache heard;
  Flavour flavour;
  Rig rig;
  GpuBridge bridge;
  KeyDomain domain;
  Settings settings = Settings.defaults();

  private final Deque<AutoCloseable> opened = new ArrayDeque<>();

  void open(Flavour chosen, String... vendorSettings) {
    flavour = chosen;
    List<String> counters = List.of("allocations", "mappings", "contexts", "violations");
    List<Long> before = counters.stream().map(chosen::count).toList();
    closing(
        () ->
            assertThat(counters.stream().map(chosen::count).toList())
                .as(counters.toString())
                .isEqualTo(before));
    for (Vendor vendor : Vendor.values()) {
      settings =
          settings.with("gpu." + vendor + ".enable", String.valueOf(vendor == chosen.vendor));
    }
    settings = settings.with("gpu." + chosen.vendor + ".library", chosen.library());
    Features.probe(settings).require("verbs", chosen.vendor.toString());
    rig = closing(Rig.open());
    for (int i = 0; i < vendorSettings.length; i += 2) {
      settings =
          settings.with("gpu." + chosen.vendor + "." + vendorSettings[i], vendorSettings[i + 1]);
    }
    domain = closing(KeyDomain.on(rig.pd(), settings));
    bridge = GpuBridge.on(domain);
  }

  /** Sets a switch of the stand-in driver until the test ends. */
  void set(String option, long value) {
    assertThat((int) flavour.call("set", option, value)).isZero();
    closing(() -> flavour.call("set", option, 0L));
  }

  /** CUDA memory of adjacent segments, which outlives the bridge's keys. */
  long vmm(long segment, int segments) {
    long base = flavour.call("vmm", segment, segments);
    bridge.gpus(Vendor.CUDA).get(0).prepareForRdma();
    closing(
        () -> {
          bridge.close();
          flavour.call("vmm_free", base);
        });
    return base;
  }

  byte firstByte(GpuImport opened) {
    try (GpuImport imported = opened;
        GpuLease lease = imported.acquire(RW)) {
      return read(lease, 0, 1)[0];
    }
  }

  <T extends AutoCloseable> T closing(T resource) {
    opened.push(resource);
    return resource;
  }

  void listenTo(ObservableCache cache) {
    heard = cache;
    cache.addListener(event -> events.add(event.kind().name()));
  }

  List<String> events() {
    heard.whenDelivered().join();
    return events;
  }

  byte[] read(MemoryKey key, long offset, int length) {
    return rig.peer().read(key.rkey(), key.iova() + offset, length);
  }

  byte[] fill(long pointer, int length, long seed) {
    byte[] content = new byte[length];
    new Random(seed).nextBytes(content);
    bridge.copyToGpu(pointer, ByteBuffer.wrap(content));
    return content;
  }

  static void assertFails(RdmaException.Reason reason, String cause, Runnable call) {
    assertThatThrownBy(call::run)
        .hasMessageContaining(cause)
        .isInstanceOfSatisfying(RdmaException.class, e -> assertThat(e.reason()).isEqualTo(reason));
  }

  @AfterEach
  void closeAll() throws Exception {
    while (!opened.isEmpty()) {
      opened.pop().close();
    }
  }
}
