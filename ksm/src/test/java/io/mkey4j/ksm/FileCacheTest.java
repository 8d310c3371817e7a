package io.mkey4j.ksm;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.mkey4j.sim.SimulatedDevice;
import io.mkey4j.testkit.LogCapture;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.internal.os.LibcAbi;
import java.io.IOException;
import java.io.RandomAccessFile;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.FutureTask;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

class FileCacheTest extends OnRig {
  @TempDir Path folder;

  @Test
  void theBlocksOfAFileShareOneKeyUntilItIsInvalidated() throws IOException {
    Path file = file("data", MIB);
    FileCache files = domain(PLAIN).files();
    Lease held = files.acquire(file, 5, 10);
    for (int offset = 0; offset < MIB; offset += 9973) {
      assertBlock(files, file, offset, Math.min(9973, MIB - offset));
    }
    assertThat(files.stats().misses()).isEqualTo(1);
    Files.delete(file);
    files.invalidate(file);
    assertThat(read(held, 0, 10)).hasSize(10);
    held.close();
    assertThat(rig().liveRegions()).isZero();
  }

  @Test
  void theLeastRecentlyUsedIdleFileMakesRoom() throws IOException {
    FileCache files = domain(PLAIN.with("files.max_bytes", "3m")).files();
    List<Path> all = List.of(file("a", MIB), file("b", MIB), file("c", MIB), file("d", MIB));
    try (Lease held = files.acquire(all.get(0), 0, 1)) {
      for (int index : new int[] {1, 2, 1, 3, 1, 0}) {
        assertBlock(files, all.get(index), 0, 1);
        assertThat(files.stats().bytes()).isLessThanOrEqualTo(3 * MIB);
      }
    }
    assertThat(files.stats().misses()).isEqualTo(4);
    assertThat(files.stats().evictions()).isEqualTo(1);
  }

  @ParameterizedTest
  @ValueSource(strings = {"setting", "memlock", "device"})
  void aFileBeyondTheBudgetIsServedInWindows(String limit) throws IOException {
    SimulatedDevice device =
        simulate(SimulatedDevice.builder().memlock(limit.equals("memlock") ? 2 * MIB : GIB));
    device.onRegister(
        (address, length) -> limit.equals("device") && length > MIB ? LibcAbi.ENOMEM : 0);
    Path file = file("large", 8 * MIB + 5);
    FileCache files =
        domain(PLAIN.with("files.max_bytes", limit.equals("setting") ? "1m" : "inf")).files();
    for (int offset = 5; offset < 8 * MIB; offset += 32 * KIB) {
      assertBlock(files, file, offset, 32 * KIB);
      assertThat(device.pinnedBytes()).isLessThanOrEqualTo(limit.equals("device") ? GIB : 2 * MIB);
    }
    assertThat(files.stats().misses()).isBetween(8L, 64L);
  }

  @Test
  void aBlockBeyondTheBudgetIsServedAndNotKept() throws IOException {
    assertBlock(
        domain(PLAIN.with("files.max_bytes", "0")).files(), file("large", MIB), 77, 500_000);
    assertThat(rig().liveRegions()).isZero();
  }

  @Test
  void truncatingAFileUnderALeaseCrashesNothingAndBadInputIsNamed() throws IOException {
    Path file = file("data", MIB);
    FileCache files = domain(PLAIN).files();
    try (Lease held = files.acquire(file, 8192, 100)) {
      Files.write(file, new byte[10]);
      assertThatIllegalArgumentException()
          .isThrownBy(() -> files.acquire(file, 8192, 100))
          .withMessageContainingAll("10 bytes", "data");
      // The simulator holds no pages, so it refuses where a card would read the old ones.
      assertRefused(() -> read(held, 0, 1));
    }
    assertThat(rig().liveRegions()).isZero();
    assertBlock(files, file, 0, 10);
    Files.delete(file);
    assertThatThrownBy(() -> files.acquire(file, 0, 0))
        .isInstanceOf(UncheckedIOException.class)
        .hasMessageContaining("data");
    assertThat(rig().liveRegions()).isZero();
    assertThatThrownBy(() -> files.acquire(folder, 0, 1))
        .hasMessageContaining("not a regular file");
  }

  @Test
  void threadsThatMissTogetherMapTheFileOnce() throws Exception {
    SimulatedDevice device = simulate(SimulatedDevice.builder());
    Path file = file("data", MIB);
    FileCache files = domain(PLAIN).files();
    CountDownLatch proceed = new CountDownLatch(1);
    device.onRegister(
        (address, length) -> {
          await(proceed);
          return 0;
        });
    List<FutureTask<Lease>> reads =
        Stream.generate(() -> new FutureTask<>(() -> files.acquire(file, 0, 9))).limit(4).toList();
    List<Thread> readers = reads.stream().map(Thread::new).toList();
    readers.forEach(Thread::start);
    awaitWaiting(readers, 3);
    proceed.countDown();
    for (FutureTask<Lease> read : reads) {
      read.get(60, TimeUnit.SECONDS).close();
    }
    assertThat(List.of(files.stats().misses(), files.stats().hits(), device.liveRegions()))
        .containsExactly(1L, 3L, 1L);
  }

  @Test
  void mapTakesTheOptionsOfARequest() throws IOException {
    Path file = file("data", 9000);
    KeyDomain domain = domain(PLAIN);
    OwnedMemory memory =
        closing(
            domain.map(
                file, 4096, 100, Access.REMOTE_READ, request -> request.iova(0).reason("index")));
    assertThat(rig().peer().read(memory.rkey(), 0, 100))
        .isEqualTo(Arrays.copyOfRange(Files.readAllBytes(file), 4096, 4196));
    assertThat(domain.dump()).contains("reason=index");
    try (Lease byAddress = domain.cache().acquire(memory.address(), 1, Access.REMOTE_READ)) {
      assertThat(read(byAddress, 0, 1)).isEqualTo(read(memory, 0, 1));
    }
    assertThatIllegalArgumentException()
        .isThrownBy(
            () ->
                domain.map(
                    file,
                    0,
                    9,
                    Access.REMOTE_READ,
                    request -> Request.of(8, 9, Access.REMOTE_READ)));
  }

  @Test
  void anOldKernelsCopyIsNoFailureAndOneOddFileDoesNotMakeCopiesOfTheRest() throws IOException {
    SimulatedDevice device = simulate(SimulatedDevice.builder());
    KeyDomain domain = domain(PLAIN);
    try (LogCapture log = LogCapture.of(KeyDomain.class.getName(), org.slf4j.event.Level.WARN)) {
      for (String name : List.of("first", "second")) {
        device.failRegistration(1, LibcAbi.EFAULT);
        assertThat(
                closing(
                        domain.map(
                            file(name, 10),
                            0,
                            10,
                            Access.REMOTE_READ,
                            request -> request.allowCopy(true)))
                    .plan()
                    .explain())
            .contains("pages were copied");
      }
      assertThat(log.lines()).singleElement().asString().contains("before Linux 6.2");
    }
    assertThat(closing(domain.map(file("third", 10), 0, 10, Access.REMOTE_READ)).plan().explain())
        .doesNotContain("copied");
    assertThat(domain.stats().failures()).isEmpty();
    assertThat(domain.stats().fallbacks()).isEqualTo(Map.of("copied_file", 2L));
  }

  @Test
  void mapGivesACopyOnlyOfAFileThatIsVouchedFor() throws IOException {
    SimulatedDevice device = simulate(SimulatedDevice.builder());
    Path file = file("index", 10);
    KeyDomain domain = domain(PLAIN);
    device.failRegistration(1, LibcAbi.EFAULT);
    assertThat(
            failure(
                RdmaException.Reason.UNSUPPORTED,
                () -> domain.map(file, 0, 10, Access.REMOTE_READ)))
        .hasMessageContainingAll("index", "allowCopy(true)", "files.immutable");
    assertThat(device.liveRegions()).isZero();

    KeyDomain vouching = domain(PLAIN.with("files.immutable", "yes"));
    device.failRegistration(1, LibcAbi.EFAULT);
    assertThat(closing(vouching.map(file, 0, 10, Access.REMOTE_READ)).plan().explain())
        .contains("copied");
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void aCopyIsReusedOnlyWhileItMatchesTheFileUnlessThatIsVouchedFor(boolean immutable)
      throws IOException {
    SimulatedDevice device = simulate(SimulatedDevice.builder());
    Path file = file("index", 4096);
    FileCache files = domain(PLAIN.withStrict("files.immutable", "" + immutable)).files();
    try (RandomAccessFile open = new RandomAccessFile(file.toFile(), "rw")) {
      ByteBuffer writer =
          open.getChannel().map(FileChannel.MapMode.READ_WRITE, 0, 4096).put(0, (byte) 1);
      device.failRegistration(1, LibcAbi.EFAULT);
      assertBlock(files, file, 0, 8);
      assertBlock(files, file, 0, 8);
      assertThat(files.stats().misses()).isEqualTo(1);
      writer.put(0, (byte) 2);
      try (Lease block = files.acquire(file, 0, 8)) {
        assertThat(read(block, 0, 1)).containsExactly(immutable ? 1 : 2);
      }
    }
  }

  @Test
  void pagesThatTheKernelHasDroppedAreNotReused() throws IOException {
    Path file = file("data", 4096);
    FileCache files = domain(PLAIN).files();
    assertBlock(files, file, 0, 8);
    Files.write(file, new byte[4096]);
    assertBlock(files, file, 0, 8);
    assertThat(files.stats().stale()).isEqualTo(1);
  }

  @Test
  void aPathThatIsSwitchedAfterItWasLookedAtNeverKeepsTheOtherFile() throws IOException {
    Path first = file("first", 4096);
    Path second = file("second", 4096);
    Path link = Files.createSymbolicLink(folder.resolve("current"), second);
    SimulatedDevice device = simulate(SimulatedDevice.builder());
    FileCache files = domain(PLAIN).files();
    files.acquire(link, 0, 8).close();
    point(link, first);
    // The old window is released after the path is looked at, and before it is opened.
    device.onRelease(
        (address, length) -> {
          point(link, second);
          return 0;
        });
    files.acquire(link, 0, 8).close();
    device.onRelease((address, length) -> 0);
    point(link, first);
    assertBlock(files, link, 0, 8);
  }

  @Test
  void aRefusedReleaseIsThrownAndTriedAgain() throws IOException {
    SimulatedDevice device = simulate(SimulatedDevice.builder());
    Path file = file("data", 8192);
    FileCache files = domain(PLAIN).files();
    files.acquire(file, 0, 100).close();
    device.onRelease((address, length) -> LibcAbi.EBUSY);
    assertThatThrownBy(() -> files.invalidate(file)).hasMessageContaining("EBUSY");
    device.onRelease((address, length) -> 0);
    files.invalidate(file);
    assertThat(device.pinnedBytes()).isZero();
  }

  @Test
  void theIdleWindowsOfADeletedFileGoUnasked() throws IOException {
    Path file = file("data", 8192);
    FileCache files = domain(PLAIN).files();
    CountDownLatch stale = new CountDownLatch(1);
    files.acquire(file, 0, 100).close();
    files.addListener(event -> stale.countDown());
    Files.delete(file);
    await(stale);
    assertThat(rig().liveRegions()).isZero();
  }

  @ParameterizedTest
  @CsvSource({"in order, no", "shuffled, no", "shuffled, yes"})
  void aFileThatIsReadWholeIsRegisteredAboutOnceAlsoAfterAShortage(String order, String hint)
      throws IOException {
    SimulatedDevice device = simulate(SimulatedDevice.builder());
    int block = 80_000;
    Path file = file("shuffle", 200 * block);
    FileCache files = domain(PLAIN.withStrict("files.read_whole", hint)).files();
    device.onRegister((address, length) -> LibcAbi.ENOMEM);
    assertThatThrownBy(() -> files.acquire(file, 0, 1)).hasMessageContaining("shuffle");
    AtomicLong registered = new AtomicLong();
    Thread caller = Thread.currentThread();
    device.onRegister(
        (address, length) -> {
          if (Thread.currentThread().equals(caller) && hint.equals("no")) {
            assertThat(length).isLessThan(MIB + 128 * KIB);
          } else {
            registered.addAndGet(length);
          }
          return 0;
        });
    List<Integer> blocks = new ArrayList<>(IntStream.range(0, 200).boxed().toList());
    if (order.equals("shuffled")) {
      Collections.shuffle(blocks, new Random(1));
    }
    awaitUntil(
        () -> {
          long misses = files.stats().misses();
          blocks.forEach(index -> files.acquire(file, (long) index * block, block).close());
          return files.stats().misses() == misses;
        });

    assertThat(registered.get()).isLessThan(Files.size(file) * 5 / 4);

    assertThat(files.stats().bytes()).isLessThan(Files.size(file) * 5 / 4);
  }

  @Test
  void nobodyWaitsForWhatIsReadAheadExceptAnInvalidation() throws IOException {
    SimulatedDevice device = simulate(SimulatedDevice.builder());
    Path file = file("segment", 8 * MIB);
    FileCache files = domain(PLAIN).files();
    CountDownLatch readingAhead = new CountDownLatch(1);
    CountDownLatch goOn = new CountDownLatch(1);
    device.onRegister(
        (address, length) -> {
          if (length > MIB + 64 * KIB) {
            readingAhead.countDown();
            await(goOn);
          }
          return 0;
        });
    for (int offset = 0; offset < 8 * MIB; offset += 256 * KIB) {
      assertBlock(files, file, offset, 256 * KIB);
    }
    await(readingAhead);
    Thread invalidating = new Thread(() -> files.invalidate(file));
    invalidating.start();
    awaitWaiting(List.of(invalidating), 1);
    goOn.countDown();
    awaitUntil(() -> !invalidating.isAlive());

    assertThat(device.liveRegions()).isZero();
  }

  @Test
  void scatteredBlocksPinOnlyTheirPages() throws IOException {
    Path file = file("table", 32 * MIB);
    KeyDomain domain = domain(PLAIN);
    for (int i = 0; i < 100; i++) {
      domain.files().acquire(file, i * 300L * KIB, 4096).close();
    }
    assertThat(domain.stats().pinnedBytes()).isEqualTo(100 * 4096);
  }

  @Test
  void holesAreNotRegisteredUnasked() throws IOException {
    Path file = file("sparse", 8192);
    try (RandomAccessFile open = new RandomAccessFile(file.toFile(), "rw")) {
      open.setLength(64 * MIB);
    }
    KeyDomain domain = domain(PLAIN.with("files.read_whole", "yes"));
    assertBlock(domain.files(), file, 0, 100);
    assertThat(domain.stats().pinnedBytes()).isEqualTo(8192);
  }

  @Test
  void aFileSystemWithoutMmapIsNamedWithItsFile() {
    Path file = Path.of("/sys/devices/system/cpu/online");
    assertThat(
            failure(
                RdmaException.Reason.UNSUPPORTED, () -> domain(PLAIN).files().acquire(file, 0, 1)))
        .hasMessageContainingAll(file.toString(), "no mmap");
  }

  private static void point(Path link, Path target) {
    try {
      Files.move(
          Files.createSymbolicLink(link.resolveSibling("next"), target),
          link,
          StandardCopyOption.ATOMIC_MOVE);
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  private Path file(String name, int size) throws IOException {
    byte[] content = new byte[size];
    new Random(name.hashCode()).nextBytes(content);
    return Files.write(folder.resolve(name), content);
  }

  private void assertBlock(FileCache files, Path file, int offset, int length) throws IOException {
    ByteBuffer expected = ByteBuffer.allocate(length);
    try (FileChannel channel = FileChannel.open(file);
        Lease block = files.acquire(file, offset, length)) {
      channel.read(expected, offset);
      assertThat(ByteBuffer.wrap(read(block, 0, length)).equals(expected.flip())).isTrue();
    }
  }
}
