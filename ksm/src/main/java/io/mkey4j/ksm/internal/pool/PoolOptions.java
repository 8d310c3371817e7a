package io.mkey4j.ksm.internal.pool;

import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.internal.os.Libc;

/**
 * What a pool's builder has chosen.
 *
 * @param grantable the most that a grant may allow
 * @param limitName how a refusal names {@code maxBytes}
 * @param node -1 if none is chosen
 * @param hugetlbSize 0 for ordinary pages
 */
public record PoolOptions(
    String name,
    Access access,
    Access grantable,
    long maxBytes,
    String limitName,
    long initialBytes,
    int node,
    long hugetlbSize) {
  static final String UNNAMED = "unnamed";

  /** An arena's length is a multiple of this. */
  long pageSize() {
    return hugetlbSize != 0 ? hugetlbSize : Libc.pageSize();
  }
}
