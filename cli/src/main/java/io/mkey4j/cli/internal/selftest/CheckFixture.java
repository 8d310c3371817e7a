package io.mkey4j.cli.internal.selftest;

import io.mkey4j.cli.internal.device.HostMemory;
import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.ksm.Plan;
import io.mkey4j.ksm.Registration;
import io.mkey4j.ksm.Request;
import io.mkey4j.ksm.Settings;
import io.mkey4j.mlx5.internal.command.DevxKey;
import io.mkey4j.mlx5.internal.command.KeyLayout;
import io.mkey4j.mlx5.internal.devx.Devx;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.internal.os.LibcAbi;
import io.mkey4j.verbs.internal.seam.Mr;
import io.mkey4j.verbs.internal.seam.Pd;
import io.mkey4j.verbs.internal.util.Teardown;
import java.util.ArrayDeque;
import java.util.Deque;

/** One check's fresh memory, and all that it makes, which is released newest first. */
final class CheckFixture implements AutoCloseable {
  static final int CHUNK = 256 << 10;
  static final int SIZE = 4 * CHUNK;

  final Pd pd;
  final HostMemory memory = new HostMemory(SIZE, 0);
  private final Settings settings;
  private final Deque<Runnable> releases = new ArrayDeque<>();

  CheckFixture(Pd pd, Settings settings) {
    this.pd = pd;
    this.settings = settings;
  }

  long at(long offset) {
    return memory.address() + offset;
  }

  /** Every right that an indirect key, or without KSM a region, can have here. */
  Access allRights() {
    boolean atomics = pd.attributes().atomics();
    try {
      atomics &= devx().capabilities().atomicKeys();
    } catch (Skip noKsm) {
      // Regions need only the device's own atomics.
    }
    return atomics ? Access.REMOTE_READ_WRITE.plus(Access.REMOTE_ATOMIC) : Access.REMOTE_READ_WRITE;
  }

  Devx devx() {
    if (settings.get("mlx5.devx").equals("no")) {
      throw new Skip("there is no KSM: mlx5.devx is no", false);
    }
    try {
      return Devx.prove(pd);
    } catch (RdmaException e) {
      if (e.errno() == LibcAbi.EREMOTEIO) {
        throw e;
      }
      throw new Skip("there is no KSM: " + e.getMessage(), false);
    }
  }

  boolean hasKsm() {
    try {
      return devx().capabilities().ksm();
    } catch (Skip e) {
      return false;
    }
  }

  /** A domain that takes this strategy even for a small range. */
  KeyDomain domain(Plan.Strategy strategy) {
    return domain(strategy, "created");
  }

  KeyDomain domain(Plan.Strategy strategy, String grants) {
    KeyDomain domain =
        KeyDomain.on(
            pd,
            settings
                .with("ksm.threshold", strategy == Plan.Strategy.CHUNKED ? "0" : "1g")
                .with("ksm.prefault_threshold", strategy == Plan.Strategy.PREFAULTED ? "0" : "1g")
                .with("ksm.chunk_size", String.valueOf(CHUNK))
                .with("ksm.grants", grants)
                .with("ksm.threads", "2"));
    later(domain::close);
    return domain;
  }

  Registration register(KeyDomain domain, Request request) {
    Registration key = domain.register(request);
    later(key::close);
    return key;
  }

  Mr region(int offset, int length, Access access) {
    Mr mr = pd.register(at(offset), length, at(offset), access.verbsFlags());
    later(mr::release);
    return mr;
  }

  /** Sends the layout as it is, and returns the key's value. */
  int key(KeyLayout layout, Access access) {
    DevxKey key = devx().create(layout, access, 0x5a, 0);
    later(key::destroy);
    return key.value();
  }

  void later(Runnable release) {
    releases.push(release);
  }

  /** Releases the newest thing alone, so that what it points to stays valid. */
  void revoke() {
    releases.pop().run();
  }

  @Override
  public void close() {
    releases.addLast(memory::close);
    Runnable[] steps = releases.toArray(Runnable[]::new);
    releases.clear();
    Teardown.all(steps);
  }
}
