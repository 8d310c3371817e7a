package io.mkey4j.bench;

import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.ksm.Lease;
import io.mkey4j.ksm.Piece;
import io.mkey4j.ksm.Settings;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.RemoteKey;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.concurrent.TimeUnit;
import java.util.stream.IntStream;
import org.openjdk.jmh.annotations.Benchmark;
import org.openjdk.jmh.annotations.BenchmarkMode;
import org.openjdk.jmh.annotations.Fork;
import org.openjdk.jmh.annotations.Measurement;
import org.openjdk.jmh.annotations.Mode;
import org.openjdk.jmh.annotations.OutputTimeUnit;
import org.openjdk.jmh.annotations.Param;
import org.openjdk.jmh.annotations.Scope;
import org.openjdk.jmh.annotations.Setup;
import org.openjdk.jmh.annotations.State;
import org.openjdk.jmh.annotations.TearDown;
import org.openjdk.jmh.annotations.Warmup;

/** Gives a peer a batch of a file's blocks and revokes it, with a key for each or one for all. */
@State(Scope.Benchmark)
@BenchmarkMode(Mode.AverageTime)
@OutputTimeUnit(TimeUnit.MICROSECONDS)
@Fork(1)
@Warmup(iterations = 4, time = 700, timeUnit = TimeUnit.MILLISECONDS)
@Measurement(iterations = 3, time = 200, timeUnit = TimeUnit.MILLISECONDS)
@SuppressWarnings("NullAway.Init") // JMH calls the set-up methods.
public class KeyKindBenchmark {
  private static final int BLOCK = 1024;

  @Param("mlx5_0")
  public String device;

  @Param("auto")
  public String grants;

  @Param("64")
  public int blocks;

  private Path file;
  private KeyDomain domain;

  @Setup
  public void open() throws IOException {
    file = Files.write(Files.createTempFile("blocks", ".data"), new byte[blocks * BLOCK]);
    domain =
        KeyDomain.open(
            device,
            Settings.defaults()
                .withStrict("ksm.grants", grants)
                .withStrict("files.immutable", "yes"));
  }

  @Benchmark
  public List<RemoteKey> oneEach() {
    List<Lease> leases = acquire();
    List<RemoteKey> keys = Lease.remoteAll(leases);
    Lease.closeAll(leases);
    return keys;
  }

  @Benchmark
  public RemoteKey oneForAll() {
    List<Lease> leases = acquire();
    RemoteKey key =
        domain.gather(leases.stream().map(Piece::of).toList(), Access.REMOTE_READ).remote();
    Lease.closeAll(leases);
    return key;
  }

  @TearDown
  public void close() throws IOException {
    domain.close();
    Files.delete(file);
  }

  private List<Lease> acquire() {
    return IntStream.range(0, blocks)
        .mapToObj(index -> domain.files().acquire(file, (long) index * BLOCK, BLOCK))
        .toList();
  }
}
