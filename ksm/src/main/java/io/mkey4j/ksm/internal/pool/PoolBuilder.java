package io.mkey4j.ksm.internal.pool;

import static java.util.Objects.requireNonNull;

import io.mkey4j.ksm.BufferPool;
import io.mkey4j.ksm.internal.settings.Values;
import io.mkey4j.ksm.internal.spi.RegistrationSpec;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.internal.numa.Placement;
import io.mkey4j.verbs.internal.util.Ranges;
import io.mkey4j.verbs.internal.util.Teardown;
import java.util.function.Function;

/** The one implementation of {@link BufferPool.Builder}. */
public final class PoolBuilder implements BufferPool.Builder {
  private static final int MAX_NAME = 200;

  private final Access access;
  private final Function<PoolOptions, ArenaPool> opener;
  private String name = PoolOptions.UNNAMED;
  private Access grantable;
  private long maxBytes;
  private String limitName = "pool.max_bytes";
  private long initialBytes;
  private int node = -1;
  private long hugetlbSize;

  public PoolBuilder(Access access, long maxBytes, Function<PoolOptions, ArenaPool> opener) {
    this.access = requireNonNull(access, "access");
    this.grantable = access;
    this.maxBytes = maxBytes;
    this.opener = opener;
  }

  @Override
  public BufferPool.Builder name(String chosen) {
    if (requireNonNull(chosen, "name").isBlank() || chosen.length() > MAX_NAME) {
      throw new IllegalArgumentException(
          "a pool's name has 1 to %s characters, and is not blank".formatted(MAX_NAME));
    }
    name = chosen;
    return this;
  }

  @Override
  public BufferPool.Builder maxBytes(long bytes) {
    maxBytes = notNegative("maxBytes", bytes);
    limitName = "the pool's maxBytes";
    return this;
  }

  @Override
  public BufferPool.Builder initialBytes(long bytes) {
    initialBytes = notNegative("initialBytes", bytes);
    return this;
  }

  @Override
  public BufferPool.Builder numaNode(int chosen) {
    Placement.checkNode(chosen);
    node = chosen;
    return this;
  }

  @Override
  public BufferPool.Builder hugetlb(long pageSize) {
    if (Long.bitCount(pageSize) != 1 || pageSize < 2 << 20 || pageSize > 1 << 30) {
      throw new IllegalArgumentException(
          "a hugetlb page is a power of two from 2 MiB to 1 GiB, not " + pageSize + " bytes");
    }
    hugetlbSize = pageSize;
    return this;
  }

  @Override
  public BufferPool.Builder grantOnly(Access grants) {
    RegistrationSpec.checkGrantOnly(access, grants);
    grantable = access.plus(grants);
    return this;
  }

  @Override
  public BufferPool build() {
    PoolOptions options =
        new PoolOptions(
            name, access, grantable, maxBytes, limitName, initialBytes, node, hugetlbSize);
    if (Math.max(initialBytes, hugetlbSize) > Ranges.roundDown(maxBytes, options.pageSize())) {
      throw new IllegalArgumentException(
          "%s is %s, which has no room for %s initial bytes in pages of %s"
              .formatted(
                  limitName,
                  Values.formatSize(maxBytes),
                  initialBytes,
                  Values.formatSize(options.pageSize())));
    }
    ArenaPool pool = opener.apply(options);
    try {
      pool.pinInitialBytes();
      return pool;
    } catch (Throwable e) {
      Teardown.undo(e, pool::close);
      throw e;
    }
  }

  private static long notNegative(String name, long bytes) {
    if (bytes < 0) {
      throw new IllegalArgumentException(name + " must be 0 or more, not " + bytes);
    }
    return bytes;
  }
}
