package io.mkey4j.ksm;

import static org.assertj.core.api.Assertions.assertThat;

import io.mkey4j.sim.SimulatedDevice;
import io.mkey4j.testkit.ChildJvm;
import io.mkey4j.testkit.Mapping;
import io.mkey4j.testkit.ProcessResult;
import io.mkey4j.verbs.Access;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.FutureTask;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import reactor.blockhound.BlockHound;

/** BlockHound changes the whole JVM, so it runs in one of its own. */
class BlockHoundTest {
  static final class Loop {
    private static final Access RW = Access.REMOTE_READ_WRITE;
    private static final List<String> FOUND = new CopyOnWriteArrayList<>();

    public static void main(String[] arguments) throws Exception {
      BlockHound.builder()
          .loadIntegrations()
          .nonBlockingThreadPredicate(
              others -> others.or(thread -> thread.getName().equals("loop")))
          .blockingMethodCallback(
              method -> FOUND.add(method + " " + List.of(new Throwable().getStackTrace())))
          .install();
      for (String grants : List.of("auto", "created")) {
        run(SimulatedDevice.builder(), grants, Path.of(arguments[0]));
      }
      run(SimulatedDevice.builder().devx(false), "auto", Path.of(arguments[0]));
    }

    private static void run(SimulatedDevice.Builder card, String grants, Path file)
        throws Exception {
      try (Mapping memory = Mapping.anonymous(1 << 20);
          KeyDomain domain =
              KeyDomain.on(
                  card.build().protectionDomain(), Settings.defaults().with("ksm.grants", grants));
          BufferPool pool = domain.pool(RW)) {
        assertThat(onLoop(() -> pool.tryTake(100))).isNull();
        for (int round = 0; round < 3; round++) {
          Lease range = await(() -> domain.cache().acquireAsync(memory.address(), 1 << 20, RW));
          serve(domain, await(() -> domain.cache().acquireAsync(memory.address(), 100, RW)));
          serve(domain, range);
          serve(domain, await(() -> pool.takeAsync(100)));
          serve(domain, await(() -> pool.takeAsync(8 << 20)));
          serve(domain, await(() -> domain.files().acquireAsync(file, 0, 100)));
          await(onLoop(() -> pool.tryTake(200))::closeAsync);
          PooledBuffer buffer = await(() -> pool.takeAsync(100));
          await(() -> buffer.remoteAsync(Loop::runOnLoop));
          await(() -> buffer.closeAsync(Loop::runOnLoop));
        }
        assertThat(FOUND).isEmpty();

        onLoop(() -> domain.files().acquire(file, 200_000, 100)).close();
        onLoop(() -> domain.allocate(64 << 20, RW)).close();
        assertThat(FOUND).as("what the calls that may wait do").isNotEmpty();
        FOUND.clear();
      }
    }

    private static void serve(KeyDomain domain, Lease lease) throws Exception {
      await(lease::remoteAsync);
      GrantScope scope = onLoop(() -> domain.scope("client", Duration.ofHours(1)));
      Grant grant = await(() -> scope.grantAsync(lease, Access.REMOTE_READ));
      await(grant::closeAsync);
      await(scope::closeAsync);
      await(lease::closeAsync);
    }

    private static <T> T await(Callable<CompletableFuture<T>> call) throws Exception {
      return onLoop(call).get();
    }

    private static void runOnLoop(Runnable task) {
      new Thread(task, "loop").start();
    }

    private static <T> T onLoop(Callable<T> call) throws Exception {
      FutureTask<T> task = new FutureTask<>(call);
      new Thread(task, "loop").start();
      return task.get();
    }
  }

  @Test
  void theCallsForEventLoopsNeverBlock(@TempDir Path folder) throws IOException {
    Path file = Files.write(folder.resolve("data"), new byte[1 << 20]);
    ProcessResult result =
        ChildJvm.of(Loop.class, file.toString())
            .jvmOption("-XX:+AllowRedefinitionToAddDeleteMethods")
            .run();
    assertThat(result.exitCode()).as(result.stderr()).isZero();
  }
}
