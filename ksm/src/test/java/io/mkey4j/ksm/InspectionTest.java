package io.mkey4j.ksm;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.tuple;

import io.mkey4j.sim.SimulatedDevice;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.ProtectionDomain;
import java.lang.management.ManagementFactory;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.Comparator;
import java.util.List;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.stream.Collectors;
import javax.management.JMX;
import javax.management.MBeanServer;
import javax.management.ObjectName;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class InspectionTest {
  private static final long MIB = 1 << 20;
  private static final MBeanServer SERVER = ManagementFactory.getPlatformMBeanServer();

  private final SimulatedDevice device = SimulatedDevice.builder().build();
  private final Set<ObjectName> before = beans();
  private final ProtectionDomain pd = device.protectionDomain();
  private final KeyDomain domain = KeyDomain.on(pd, Settings.defaults());
  private final ObjectName name =
      beans().stream().filter(each -> !before.contains(each)).findAny().orElseThrow();
  private final KeyDomainMXBean bean = JMX.newMXBeanProxy(SERVER, name, KeyDomainMXBean.class);

  @AfterEach
  void close() {
    domain.close();
  }

  @Test
  void holdersAreNamedAndTheLargestComesFirst(@TempDir Path folder) throws Exception {
    Path file = Files.write(folder.resolve("segment"), new byte[8192]);
    BufferPool pool =
        domain
            .poolBuilder(Access.REMOTE_READ)
            .name("replies")
            .maxBytes(4 * MIB)
            .initialBytes(4 * MIB)
            .build();
    try (OwnedMemory memory = domain.allocate(MIB, Access.REMOTE_READ);
        Lease block = domain.files().acquire(file, 0, 8192);
        GrantScope scope = domain.scope("tenant blue", Duration.ofHours(1))) {
      scope.own(pool.take(100));

      assertThat(bean.getHolders())
          .isSortedAccordingTo(Comparator.comparingLong(Holder::bytes).reversed())
          .extracting(Holder::kind, Holder::name, Holder::bytes)
          .contains(
              tuple("pool", "replies", 4 * MIB),
              tuple("file", file.toString(), 8192L),
              tuple("scope", "tenant blue", 100L));
      assertThat(bean.getPinnedBytes()).isEqualTo(5 * MIB + 8192);
    }
  }

  @Test
  void aCallIsListedWhileItWaitsAndThenTimed() throws Exception {
    CompletableFuture<List<KeyDomainMXBean.Call>> seen = new CompletableFuture<>();
    try (Registration memory =
        domain.register(
            Request.of(ByteBuffer.allocateDirect((int) MIB), Access.REMOTE_READ)
                .reason("slow")
                .progress((phase, done, total) -> seen.complete(bean.getCalls())))) {
      assertThat(seen.join())
          .extracting(
              KeyDomainMXBean.Call::kind,
              KeyDomainMXBean.Call::subject,
              KeyDomainMXBean.Call::bytes)
          .containsExactly(tuple("registration", "slow", MIB));
    }
    assertThat(bean.getCalls()).isEmpty();
    assertThat(domain.stats().registering().count()).isEqualTo(1);
    assertThat(domain.stats().registering().max())
        .isPositive()
        .isEqualTo(domain.stats().registering().time());
  }

  @Test
  void manyKeysAndPoolsMakeNoLongerADump() {
    OwnedMemory memory = domain.allocate(MIB, Access.REMOTE_READ);
    for (int i = 0; i < 2000; i++) {
      memory.grant(i, 8, Access.REMOTE_READ);
    }
    for (int i = 0; i < 30; i++) {
      domain
          .poolBuilder(Access.REMOTE_READ)
          .name("pool " + i)
          .maxBytes(MIB)
          .initialBytes(MIB)
          .build();
    }

    assertThat(domain.dump().lines())
        .hasSizeLessThan(150)
        .anyMatch(line -> line.endsWith("and 1980 more"));
    assertThat(bean.getHolders())
        .filteredOn(holder -> holder.kind().equals("pool"))
        .hasSize(11)
        .first()
        .isEqualTo(new Holder("pool", "(20 more)", 20 * MIB, 0));
  }

  @Test
  void theBeanGoesWithItsDomainAndCanBeLeftOut() {
    domain.close();
    try (KeyDomain hidden = KeyDomain.on(pd, Settings.defaults().with("ksm.jmx", "no"))) {
      assertThat(beans()).isSubsetOf(before);
    }
  }

  private static Set<ObjectName> beans() {
    return SERVER.queryNames(null, null).stream()
        .filter(each -> each.getDomain().equals("io.mkey4j"))
        .collect(Collectors.toSet());
  }
}
