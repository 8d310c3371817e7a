package io.mkey4j.gpu.internal.driver;

import static io.mkey4j.gpu.internal.driver.StandinLibrary.CUDA;
import static io.mkey4j.gpu.internal.driver.StandinLibrary.ZE;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.mkey4j.gpu.internal.driver.Driver.Allocation;
import io.mkey4j.gpu.internal.driver.Driver.Dmabuf;
import io.mkey4j.sim.SimulatedDevice;
import io.mkey4j.testkit.ChildJvm;
import io.mkey4j.testkit.Mapping;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.RdmaException.Reason;
import io.mkey4j.verbs.internal.os.Libc;
import io.mkey4j.verbs.internal.seam.Mr;
import io.mkey4j.verbs.internal.seam.Pd;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HexFormat;
import java.util.List;
import java.util.Objects;
import java.util.Random;
import java.util.concurrent.CompletableFuture;
import java.util.function.BiConsumer;
import java.util.function.Consumer;
import java.util.stream.Stream;
import org.assertj.core.api.ThrowableAssert.ThrowingCallable;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

/** What every binding must do, on the stand-in drivers. */
@Tag("gpu")
class DriverContractTest {
  private static final int SIZE = 300_000;
  private static final byte[] BYTES = new byte[SIZE];

  static {
    new Random(1).nextBytes(BYTES);
  }

  /** Prints the handle of an allocation, and keeps it until its input ends. */
  static final class Exporter {
    public static void main(String[] arguments) throws IOException {
      try (Driver driver = StandinLibrary.valueOf(arguments[0]).open(false)) {
        System.out.println(HexFormat.of().formatHex(driver.exportHandle(filled(driver))));
        System.in.readAllBytes();
      }
    }
  }

  /** Runs a test, and requires the driver and the thread to be as they were before. */
  private static void check(StandinLibrary library, boolean async, Consumer<Driver> test) {
    List<Long> before = state(library);
    try (Driver driver = library.open(async)) {
      test.accept(driver);
    }
    assertThat(state(library)).isEqualTo(before);
  }

  /** The same, with {@link #BYTES} in an allocation on device 1. */
  private static void checkFilled(StandinLibrary library, BiConsumer<Driver, Allocation> test) {
    check(
        library,
        false,
        driver -> {
          Allocation memory = filled(driver);
          test.accept(driver, memory);
          driver.free(1, memory.base());
        });
  }

  private static List<Long> state(StandinLibrary library) {
    List<Long> state = new ArrayList<>(List.of(library.hook("current"), memfds()));
    Stream.of("allocations", "mappings", "contexts", "violations")
        .forEach(counter -> state.add(library.count(counter)));
    return state;
  }

  // Only these, since the JVM opens and closes others at will.
  private static long memfds() {
    long count = 0;
    for (String fd : Objects.requireNonNull(Path.of("/proc/self/fd").toFile().list())) {
      try {
        String target = Files.readSymbolicLink(Path.of("/proc/self/fd", fd)).toString();
        count += target.startsWith("/memfd:") ? 1 : 0;
      } catch (IOException closedMeanwhile) {
        // The listing's own descriptor, for one.
      }
    }
    return count;
  }

  private static Allocation found(Driver driver, long pointer) {
    return Objects.requireNonNull(driver.find(pointer));
  }

  private static Allocation filled(Driver driver) {
    long base = driver.allocate(1, SIZE);
    write(driver, 1, base);
    return found(driver, base);
  }

  private static void write(Driver driver, int device, long pointer) {
    try (Mapping host = Mapping.anonymous(SIZE)) {
      host.put(0, BYTES);
      driver.copyToDevice(device, pointer, host.address(), SIZE);
    }
  }

  private static byte[] read(Driver driver, int device, long pointer, int length) {
    try (Mapping host = Mapping.anonymous(length)) {
      driver.copyToHost(device, host.address(), pointer, length);
      return host.get(0, length);
    }
  }

  private static byte[] readAndClose(Dmabuf dmabuf, int length) {
    SimulatedDevice card = SimulatedDevice.builder().build();
    Mr region =
        Pd.of(card.protectionDomain())
            .registerDmabuf(dmabuf.fd(), dmabuf.offset(), length, dmabuf.offset(), 0);
    byte[] bytes = card.readLocal(region.lkey(), dmabuf.offset(), length);
    region.release();
    Libc.close(dmabuf.fd());
    return bytes;
  }

  private static void assertRefused(Reason reason, ThrowingCallable call, String... words) {
    assertThatThrownBy(call)
        .isInstanceOfSatisfying(RdmaException.class, e -> assertThat(e.reason()).isEqualTo(reason))
        .hasMessageContainingAll(words);
  }

  @ParameterizedTest
  @EnumSource
  void devicesAreListedWithoutMakingAContext(StandinLibrary library) {
    long contexts = library.count("contexts");
    try (Driver driver = library.open(true)) {
      assertThat(driver.devices()).extracting(Driver.Device::ordinal).containsExactly(0, 1);
      assertThat(driver.devices()).extracting(Driver.Device::uuid).doesNotHaveDuplicates();
      assertThat(driver.devices())
          .extracting(Driver.Device::pciAddress)
          .doesNotHaveDuplicates()
          .allMatch(address -> address.matches("0000:[0-9a-f]{2}:00\\.0"));
      assertThat(library.count("contexts")).isEqualTo(contexts);
    }
  }

  @ParameterizedTest
  @EnumSource
  void interiorPointerFindsItsAllocationAndHostMemoryNone(StandinLibrary library) {
    checkFilled(
        library,
        (driver, memory) -> {
          assertThat(memory.device()).isEqualTo(1);
          assertThat(memory.size()).isEqualTo(SIZE);
          assertThat(driver.find(memory.base() + SIZE - 1)).isEqualTo(memory);
          try (Mapping host = Mapping.anonymous(4096)) {
            assertThat(driver.find(host.address())).isNull();
          }
        });
  }

  @ParameterizedTest
  @EnumSource
  void reusedAddressIsAnotherAllocation(StandinLibrary library) {
    check(
        library,
        false,
        driver -> {
          Allocation first = filled(driver);
          driver.free(1, first.base());
          assertThat(driver.find(first.base())).isNull();
          Allocation second = filled(driver);
          driver.free(1, second.base());
          assertThat(second.base()).isEqualTo(first.base());
          assertThat(second.bufferId()).isNotEqualTo(first.bufferId());
        });
  }

  @ParameterizedTest
  @EnumSource
  void managedMemoryIsToldApart(StandinLibrary library) {
    check(
        library,
        false,
        driver -> {
          library.hook("make_current", 0);
          long managed = library.allocateManaged(SIZE);
          library.hook("make_current", -1);
          assertThat(found(driver, managed + 1).kind()).isEqualTo(Driver.Kind.MIGRATING);
          driver.free(0, managed);
        });
  }

  @ParameterizedTest
  @EnumSource
  void copiesFinishBothWaysAndUseAStreamOnlyIfAsked(StandinLibrary library) {
    for (boolean async : new boolean[] {false, true}) {
      long before = library.count("async_copies");
      check(
          library,
          async,
          driver -> {
            Allocation memory = filled(driver);
            assertThat(readAndClose(driver.exportDmabuf(memory, memory.base(), SIZE), SIZE))
                .isEqualTo(BYTES);
            assertThat(read(driver, 1, memory.base() + 7, 5000))
                .isEqualTo(Arrays.copyOfRange(BYTES, 7, 5007));
            driver.free(1, memory.base());
          });
      assertThat(library.count("async_copies") - before).isEqualTo(async ? 2 : 0);
    }
  }

  @ParameterizedTest
  @EnumSource
  void everyDmabufOfAnUnalignedRangeHoldsItsBytes(StandinLibrary library) {
    checkFilled(
        library,
        (driver, memory) -> {
          for (int start : new int[] {0, 1, 70_001, SIZE - 5000}) {
            Dmabuf dmabuf = driver.exportDmabuf(memory, memory.base() + start, 5000);
            assertThat(readAndClose(dmabuf, 5000))
                .isEqualTo(Arrays.copyOfRange(BYTES, start, start + 5000));
          }
        });
  }

  @ParameterizedTest
  @EnumSource
  void missingDmabufSupportIsNamed(StandinLibrary library) {
    checkFilled(
        library,
        (driver, memory) -> {
          library.hook("set", "no_dmabuf", 1L);
          try {
            assertThatThrownBy(() -> driver.exportDmabuf(memory, memory.base(), SIZE))
                .isInstanceOf(RdmaException.class)
                .hasMessageMatching(library == CUDA ? ".*attribute 124.*" : ".*dma-?buf.*");
          } finally {
            library.hook("set", "no_dmabuf", 0L);
          }
        });
  }

  @ParameterizedTest
  @EnumSource
  void callsWorkFromAnyThreadAndRestoreItsContext(StandinLibrary library) {
    checkFilled(
        library,
        (driver, memory) ->
            CompletableFuture.runAsync(
                    () -> {
                      library.hook("make_current", 0);
                      long before = library.hook("current");
                      assertThat(read(driver, 1, memory.base(), SIZE)).isEqualTo(BYTES);
                      assertRefused(
                          Reason.GPU_DRIVER, () -> driver.allocate(1, 1L << 50), "0x4000000000000");
                      assertThat(library.hook("current")).isEqualTo(before);
                    },
                    work -> new Thread(work).start())
                .join());
  }

  @ParameterizedTest
  @EnumSource
  void unknownOrdinalIsRefused(StandinLibrary library) {
    check(
        library,
        false,
        driver ->
            assertThatThrownBy(() -> driver.allocate(2, SIZE))
                .isInstanceOf(IllegalArgumentException.class)
                .hasMessageContaining("no GPU 2"));
  }

  @ParameterizedTest
  @EnumSource(names = {"CUDA", "HIP_6", "HIP_5"})
  void preparedMemoryHasSynchronousCopies(StandinLibrary library) {
    checkFilled(
        library,
        (driver, memory) -> {
          assertThat(library.isSynchronous(memory.base())).isFalse();
          driver.prepareForRdma(memory);
          assertThat(library.isSynchronous(memory.base())).isTrue();
        });
  }

  @ParameterizedTest
  @EnumSource(names = {"CUDA", "HIP_6", "HIP_5"})
  void handleOpensInAnotherProcess(StandinLibrary library) throws Exception {
    Process exporter = ChildJvm.of(Exporter.class, library.name()).start();
    try {
      byte[] handle = HexFormat.of().parseHex(exporter.inputReader(UTF_8).readLine());
      check(
          library,
          false,
          driver -> {
            long base = driver.openHandle(1, handle, SIZE, null);
            assertThat(read(driver, 1, base, SIZE)).isEqualTo(BYTES);
            if (library != CUDA) {
              Allocation mapping = found(driver, base);
              assertRefused(
                  Reason.UNSUPPORTED, () -> driver.exportDmabuf(mapping, base, 1), "its owner");
            }
            driver.closeHandle(1, base);
          });
    } finally {
      exporter.destroy();
      exporter.waitFor();
    }
  }

  @Test
  void cudaFindIsOneCall() {
    checkFilled(
        CUDA,
        (driver, memory) -> {
          long before = CUDA.count("calls");
          assertThat(driver.find(memory.base() + 1)).isEqualTo(memory);
          assertThat(CUDA.count("calls") - before).isEqualTo(1);
        });
  }

  @Test
  void cudaDmabufSpansVirtualSegments() {
    int segment = 128 << 10;
    CUDA.clearContextFlags();
    check(
        CUDA,
        false,
        driver -> {
          long base = CUDA.hook("vmm", (long) segment, 3);
          write(driver, 0, base);
          Allocation first = found(driver, base + 1);
          assertThat(first.size()).isEqualTo(segment);
          assertThat(found(driver, base + segment + 1).base()).isEqualTo(base + segment);
          assertThat(driver.prepareForRdma(first)).isFalse();
          driver.prepareDevice(0);
          assertThat(driver.prepareForRdma(first)).isTrue();
          assertThat(CUDA.isSynchronous(base)).isTrue();
          assertThat(readAndClose(driver.exportDmabuf(first, base + 1, SIZE - 1), SIZE - 1))
              .isEqualTo(Arrays.copyOfRange(BYTES, 1, SIZE));
          CUDA.hook("vmm_free", base);
        });
  }

  @Test
  void zeOpensThroughTheDmabufAndNeedsOne() {
    checkFilled(
        ZE,
        (driver, memory) -> {
          byte[] handle = driver.exportHandle(memory);
          assertThat(handle).isEqualTo(new byte[Driver.HANDLE_SIZE]);
          assertRefused(
              Reason.UNSUPPORTED, () -> driver.openHandle(1, handle, SIZE, null), "dma-buf");
          Dmabuf dmabuf = driver.exportDmabuf(memory, memory.base(), SIZE);
          long base = driver.openHandle(1, handle, SIZE, dmabuf);
          assertThat(read(driver, 1, base, SIZE)).isEqualTo(BYTES);
          driver.closeHandle(1, base);
          assertThat(readAndClose(dmabuf, SIZE)).isEqualTo(BYTES);
        });
  }

  @Test
  void zeDistrustsADmabufFarLargerThanItsAllocation() {
    checkFilled(
        ZE,
        (driver, pool) -> {
          // A small import of a large buffer looks like a piece of a pool.
          Dmabuf dmabuf = driver.exportDmabuf(pool, pool.base(), SIZE);
          long base = driver.openHandle(1, driver.exportHandle(pool), 4096, dmabuf);
          Libc.close(dmabuf.fd());
          Allocation piece = found(driver, base);
          assertRefused(Reason.UNSUPPORTED, () -> driver.exportDmabuf(piece, base, 4096), "pool");
          driver.closeHandle(1, base);
        });
  }
}
