package io.mkey4j.ksm.internal.domain;

import io.mkey4j.ksm.CacheStats;
import io.mkey4j.ksm.DomainStats;
import io.mkey4j.ksm.internal.cache.RegionCache;
import io.mkey4j.ksm.internal.key.TrackedKey;
import io.mkey4j.ksm.internal.lifecycle.Node;
import java.util.Locale;

/** What is open in a domain, for a person. It shows no key values. */
final class Dump {
  private Dump() {}

  static String of(Domain domain) {
    StringBuilder text = new StringBuilder();
    DomainStats stats = domain.stats();
    text.append(
        "%s: %s bytes pinned in %s regions, %s indirect keys\n"
            .formatted(domain, stats.pinnedBytes(), stats.regions(), stats.keys()));
    list(domain, "  ", text);
    for (RegionCache cache : domain.caches()) {
      text.append(
          "  cache %s: %s bytes in %s entries\n"
              .formatted(cache.name(), cache.stats().bytes(), cache.stats().regions()));
    }
    CacheStats files = domain.files().stats();
    if (files.regions() > 0) {
      text.append(
          "  cache files: %s bytes in %s entries\n".formatted(files.bytes(), files.regions()));
    }
    return text.toString();
  }

  private static void list(Node owner, String indent, StringBuilder text) {
    for (Node open : owner.visibleChildren()) {

      text.append(indent).append(open);
      if (open instanceof TrackedKey key) {
        text.append(String.format(Locale.ROOT, " age=%.3fs", key.nanosSinceMade() / 1e9));
      }
      text.append('\n');
      list(open, indent + "  ", text);
    }
  }
}
