package io.mkey4j.ksm.internal.device;

import static org.assertj.core.api.Assertions.assertThat;

import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.ksm.OnRig;
import io.mkey4j.ksm.internal.domain.Domain;
import io.mkey4j.mlx5.internal.command.KeyLayout;
import io.mkey4j.sim.SimulatedDevice;
import io.mkey4j.testkit.LogCapture;
import io.mkey4j.testkit.Mapping;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.internal.os.LibcAbi;
import io.mkey4j.verbs.internal.seam.Mr;
import io.mkey4j.verbs.internal.util.Stripes;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Executor;
import java.util.concurrent.FutureTask;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.EnabledOnOs;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;
import org.slf4j.event.Level;

/** Batches, the trial and recovery, on a clock that the test moves. */
class KeyPoolTest extends OnRig {
  private static final long HIGH = 0x3fed_cba9_8765_4321L;

  private final AtomicLong skipped = new AtomicLong();
  private final Mapping memory = random(8 * KIB);
  private Hca hca;
  private Mr region;
  private KeyPool pool;
  private String directRings = "yes";
  private Executor background = Runnable::run;

  @Test
  void manyKeysAreBoundWithOneDoorbellAndRevokedWithAnother() {
    SimulatedDevice device = simulate(SimulatedDevice.builder());
    open(false);

    bindAndRevoke(100);

    assertThat(device.keyRequests()).isEqualTo(200);
    assertThat(device.keyRequestBatches()).isEqualTo(2);
  }

  @ParameterizedTest
  @Tag("standin")
  @ValueSource(strings = {"yes", "no"})
  void aBatchMayBeLongerThanTheQueueAndWrapItsRing(String direct) {
    directRings = direct;
    open(true);
    bindAndRevoke(1000);
    assertThat(hca.stats(Map.of(), List.of()).fallbacks()).isEmpty();
  }

  @Test
  @Tag("standin")
  @EnabledOnOs(architectures = "amd64")
  void ringsThatTheCardDoesNotAnswerAreLeftToLibmlx5() {
    create(false);
    rig().set("HOLD", 1);
    assertThat(obstacle()).isNull();
    rig().set("HOLD", 0);

    bindAndRevoke(3);
    assertThat(hca.stats(Map.of(), List.of()).fallbacks()).containsOnlyKeys("libmlx5_posts");
  }

  @Test
  void aThreadThatMeetsAnothersRequestsGetsAQueueOfItsOwn() {
    simulate(SimulatedDevice.builder());
    open(false);
    KeyBinding unposted = bind(0);
    int stripe = Stripes.current(Stripes.COUNT);
    Runnable other =
        () -> {
          KeyBinding first = bind(1);
          KeyBinding moved = bind(2);
          assertShows(moved, 2);
          moved.revoke();
          assertDead(unposted);
          first.revoke();
        };
    FutureTask<Void> task = new FutureTask<>(other, null);
    Stream.generate(() -> new Thread(task))
        .filter(thread -> thread.getId() % Stripes.COUNT != stripe)
        .findFirst()
        .orElseThrow()
        .start();

    assertThat(task).succeedsWithin(Duration.ofMinutes(1));
    assertShows(unposted, 0);
    unposted.revoke();
  }

  @Test
  void aFailedBindFailsAloneAndItsKeyIsDestroyed() {
    SimulatedDevice device = simulate(SimulatedDevice.builder());
    open(false);
    device.failKeyRequest(2);

    assertOnlyTheSecondFails();
  }

  @ParameterizedTest
  @Tag("standin")
  @ValueSource(strings = {"yes", "no"})
  void aFailedBindFailsAloneOnARealQueuePair(String direct) {
    directRings = direct;
    open(false);
    rig().set("FAIL_UMR", 2);

    assertOnlyTheSecondFails();
  }

  @ParameterizedTest
  @CsvSource({"0, 1", "1, 0", "2, 0"})
  void aBindThatNobodyAwaitedIsRevoked(int failing, int idle) {
    SimulatedDevice device = simulate(SimulatedDevice.builder());
    open(false);
    if (failing != 0) {
      device.failKeyRequest(failing);
    }
    KeyBinding binding = bind(0);

    binding.revoke();
    binding.revoke();

    assertDead(binding);
    assertThat(binding.await() != null).isEqualTo(failing == 1);
    assertThat(pool.idleKeys()).isEqualTo(idle);
    assertThat(device.liveKeys()).isEqualTo(idle);
  }

  @Test
  void threadsThatRevokeAtOnceInvalidateOnce() {
    SimulatedDevice device = simulate(SimulatedDevice.builder());
    open(false);
    List<KeyBinding> bindings = IntStream.range(0, 2000).mapToObj(this::bind).toList();
    CountDownLatch start = new CountDownLatch(1);
    List<CompletableFuture<Void>> threads =
        IntStream.range(0, 4)
            .mapToObj(
                thread ->
                    CompletableFuture.runAsync(
                        () -> {
                          await(start);
                          bindings.forEach(
                              thread > 0 ? KeyBinding::beginRevoke : KeyBinding::revoke);
                        },
                        task -> new Thread(task).start()))
            .toList();

    start.countDown();
    threads.forEach(CompletableFuture::join);

    assertThat(device.keyRequests()).isEqualTo(4000);
    assertThat(pool.idleKeys()).isEqualTo(2000);
  }

  @Test
  void theTrialRunsOnceAndLeavesNothing() {
    SimulatedDevice device = simulate(SimulatedDevice.builder());
    create(true);
    long pinned = device.pinnedBytes();

    assertThat(obstacle()).isNull();
    skipPause();
    assertThat(obstacle()).isNull();

    assertThat(device.keyRequests()).isEqualTo(4);
    assertThat(device.pinnedBytes()).isEqualTo(pinned);
    assertNothingIsLeft();
  }

  @ParameterizedTest
  @CsvSource({"1, the bind failed", "2, the invalidation failed", "3, the bind failed"})
  void aRefusalInTheTrialIsFinal(int failing, String why) {
    SimulatedDevice device = simulate(SimulatedDevice.builder());
    create(true);
    device.failKeyRequest(failing);

    assertFinal(why, () -> {});
  }

  @ParameterizedTest
  @Tag("standin")
  @CsvSource({
    "18, firmware shows other bounds",
    "20, firmware shows the key as live after its invalidation",
    "22, a read through the key gave wrong bytes",
    "23, firmware shows other bounds",
    "24, a read through the key was refused",
    "26, firmware shows other rights"
  })
  void aFlawedCardFailsTheTrialForGood(int flaw, String why) {
    create(true);
    rig().set("FLAW", flaw);

    assertFinal(why, () -> rig().set("FLAW", 0));
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void aTrialThatMetAShortageIsRepeated(boolean ofKeys) {
    SimulatedDevice device = simulate(SimulatedDevice.builder());
    create(true);
    if (ofKeys) {
      device.failKeyCreation(1);
    } else {
      device.failRegistration(1, LibcAbi.ENOMEM);
    }

    assertPasses(ofKeys ? "status 0xf" : "ENOMEM", () -> {});

    assertThat(device.keyRequests()).as("the trial's and the test's").isEqualTo(6);
  }

  @ParameterizedTest
  @Tag("standin")
  @CsvSource({
    "PORT_DOWN, 1, no active port",
    "NO_QUEUES, 1, rdma-core 36 or later",
    "FAIL_CREATE_MKEY, 1, status 0xf",
    "FAIL_REG_MR, 2, ENOMEM"
  })
  void whatMayPassIsTriedAgain(String standinSwitch, int value, String why) {
    create(true);
    rig().set(standinSwitch, value);

    assertPasses(why, () -> rig().set(standinSwitch, 0));
  }

  @Test
  @Tag("standin")
  void firmwareThatRefusesTheQueryStillGetsPooledKeys() {
    rig().set("NO_QUERY", 1);
    open(true);
    bindAndRevoke(1);
  }

  @ParameterizedTest
  @Tag("standin")
  @ValueSource(strings = {"PORT_DOWN", "FAIL_CREATE_MKEY"})
  void whatFailedOnceIsRepeatedOnlyInTheBackground(String standinSwitch) {
    List<Runnable> queued = new ArrayList<>();
    background = queued::add;
    create(true);
    rig().set(standinSwitch, 1);
    String first = obstacle();
    rig().set(standinSwitch, 0);
    skipPause();

    assertThat(List.of(obstacle(), obstacle())).containsOnly(first);
    assertThat(queued).hasSize(1);
    queued.get(0).run();
    assertThat(obstacle()).isNull();
  }

  @Test
  void aTrialThatNeverFinishesIsGivenUpWithOneWarning() {
    SimulatedDevice device = simulate(SimulatedDevice.builder());
    create(true);
    LogCapture log = closing(LogCapture.of(KeyDomain.class.getName(), Level.WARN));
    for (int round = 0; round < LoopbackTrial.ROUNDS; round++) {
      device.failRegistration(1, LibcAbi.EINVAL);
      assertThat(obstacle()).contains("could not be finished");
      skipPause();
    }

    assertThat(obstacle()).contains("could not be finished");
    assertThat(hca.stats(Map.of(), List.of()).fallbacks())
        .isEqualTo(Map.of("unfinished_trial", (long) LoopbackTrial.ROUNDS));
    assertThat(log.lines()).singleElement().asString().contains("in the background", "EINVAL");
    assertNothingIsLeft();
  }

  @Test
  void aShortageUsesUpNoRoundOfTheTrial() {
    SimulatedDevice device = simulate(SimulatedDevice.builder());
    create(true);
    for (int round = 0; round < 2 * LoopbackTrial.ROUNDS; round++) {
      device.failKeyCreation(1);
      assertThat(obstacle()).contains("status 0xf");
      skipPause();
    }
    assertThat(obstacle()).isNull();
  }

  @Test
  @Tag("standin")
  void aQueueThatRefusesEverythingIsOpenedAgain() {
    open(true);
    rig().set("NO_UMR", 1);
    for (int i = 0; i < 3; i++) {
      KeyBinding binding = bind(0);
      assertThat(binding.await()).isNotNull();
      binding.revoke();
    }

    assertPasses("ibv_wc_status 6", () -> rig().set("NO_UMR", 0));
  }

  @Test
  void theSimulatorsCapabilityBitsAreHeeded() {
    assertHeedsBits(
        () -> simulate(SimulatedDevice.builder().atomicKsm(false)),
        () -> simulate(SimulatedDevice.builder().pooledKeys(false)));
  }

  @Test
  @Tag("standin")
  void theStandInsCapabilityBitsAreHeeded() {
    assertHeedsBits(() -> rig().set("NO_ATOMIC_KSM", 1), () -> rig().set("NO_INDIRECT_UMR", 1));
  }

  private void assertHeedsBits(Runnable noAtomics, Runnable noBinds) {
    noAtomics.run();
    open(true);
    assertThat(pool.obstacle(16, Access.REMOTE_ATOMIC, false))
        .contains("umr_modify_atomic_disabled");
    bindAndRevoke(1);

    noBinds.run();
    create(false);
    assertThat(obstacle()).contains("umr_indirect_mkey_disabled");
  }

  private void assertOnlyTheSecondFails() {
    List<KeyBinding> bindings = List.of(bind(0), bind(1), bind(2));

    assertShows(bindings.get(2), 2);
    assertShows(bindings.get(0), 0);
    assertThat(bindings.get(1).await()).contains("ibv_wc_status 6");

    bindings.forEach(KeyBinding::revoke);
    assertThat(rig().liveKeys()).isEqualTo(2);
    assertThat(obstacle()).isNull();
  }

  private void assertFinal(String why, Runnable mend) {
    String verdict = obstacle();
    assertThat(verdict).contains("the trial of a pooled key failed", why);
    assertNothingIsLeft();
    mend.run();
    skipPause();
    assertThat(obstacle()).isEqualTo(verdict);
  }

  private void assertPasses(String why, Runnable mend) {
    String first = obstacle();
    assertThat(first).contains(why);
    assertNothingIsLeft();
    mend.run();
    assertThat(obstacle()).as("during the pause").isEqualTo(first);
    skipPause();
    assertThat(obstacle()).isNull();
    bindAndRevoke(1);
  }

  private void assertNothingIsLeft() {
    assertThat(rig().liveKeys()).isZero();
    assertThat(rig().liveRegions()).as("the test's own").isEqualTo(1);
  }

  private void bindAndRevoke(int count) {
    List<KeyBinding> bindings = IntStream.range(0, count).mapToObj(this::bind).toList();
    for (int i = 0; i < count; i++) {
      assertShows(bindings.get(i), i);
    }
    bindings.forEach(KeyBinding::beginRevoke);
    bindings.forEach(KeyBinding::revoke);
    bindings.forEach(this::assertDead);
    assertThat(pool.idleKeys()).isEqualTo(count);
  }

  private void assertShows(KeyBinding binding, int offset) {
    assertThat(binding.await()).isNull();
    assertThat(rig().peer().read(binding.value(), HIGH, 16)).isEqualTo(memory.get(offset, 16));
    assertRefused(() -> rig().peer().read(binding.value(), HIGH + 16, 1));
  }

  private void assertDead(KeyBinding binding) {
    assertRefused(() -> rig().peer().read(binding.value(), HIGH, 1));
  }

  private KeyBinding bind(int offset) {
    KeyBinding binding = pool.bind(entry(offset), HIGH, RW, true);
    binding.submit();
    return binding;
  }

  private KeyLayout.Entry entry(int offset) {
    return new KeyLayout.Entry(16, region.lkey(), memory.address() + offset);
  }

  private String obstacle() {
    return pool.obstacle(16, RW, false);
  }

  private void skipPause() {
    skipped.addAndGet(TimeUnit.MINUTES.toNanos(2));
  }

  private void open(boolean needsTrial) {
    create(needsTrial);
    assertThat(obstacle()).isNull();
  }

  private void create(boolean needsTrial) {
    hca =
        ((Domain)
                domain(
                    PLAIN
                        .withStrict("ksm.grants", "created")
                        .withStrict("mlx5.direct_rings", directRings)))
            .hca();
    region =
        hca.pd()
            .register(memory.address(), 8 * KIB, memory.address(), Access.LOCAL_WRITE.verbsFlags());
    closing(region::release);
    pool =
        new KeyPool(
            hca,
            new ReuseGuard(hca.pd(), hca.devx()),
            needsTrial,
            task -> background.execute(task),
            skipped::get);
    closing(pool::close);
  }
}
