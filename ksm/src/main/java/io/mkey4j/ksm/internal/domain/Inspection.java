package io.mkey4j.ksm.internal.domain;

import io.mkey4j.ksm.Budget;
import io.mkey4j.ksm.DomainStats;
import io.mkey4j.ksm.Holder;
import io.mkey4j.ksm.KeyDomainMXBean;
import io.mkey4j.ksm.internal.key.TrackedKey;
import io.mkey4j.ksm.internal.key.TrackedRegistration;
import io.mkey4j.ksm.internal.lifecycle.Node;
import io.mkey4j.verbs.internal.util.Text;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.TreeMap;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/** What an operator sees of a domain. It stays short however much is open, and shows no key. */
final class Inspection implements KeyDomainMXBean {
  private static final int HOLDERS_OF_A_KIND = 10;
  private static final int CALLS = 20;
  private static final int NODES_OF_A_PARENT = 20;
  private static final int NODES = 100;

  final List<Holder.Source> sources = new CopyOnWriteArrayList<>();
  private final Domain domain;

  Inspection(Domain domain) {
    this.domain = domain;
  }

  @Override
  public String getDevice() {
    return domain.hca().name();
  }

  @Override
  public long getPinnedBytes() {
    return domain.stats().pinnedBytes();
  }

  @Override
  public long getRegions() {
    return domain.stats().regions();
  }

  @Override
  public long getKeys() {
    return domain.stats().keys();
  }

  @Override
  public List<Limit> getBudget() {
    Budget budget = domain.stats().budget();
    return List.of(
        limit("memory", budget.memory()),
        limit("memlock", budget.memlock()),
        limit("mappings", budget.mappings()));
  }

  @Override
  public List<Holder> getHolders() {
    DomainStats stats = domain.stats();
    List<Holder> all = new ArrayList<>(domain.files().holders());
    stats
        .pools()
        .forEach(
            pool ->
                all.add(new Holder("pool", pool.name(), pool.pinnedBytes(), pool.liveBuffers())));
    stats
        .caches()
        .forEach(
            (name, cache) -> all.add(new Holder("cache", name, cache.bytes(), cache.regions())));
    Map<String, Holder> byReason = new HashMap<>();
    for (Node child : domain.children()) {
      if (child instanceof Scope scope) {
        all.add(scope.asHolder());
      } else if (child instanceof TrackedRegistration registration) {
        String reason = registration.reason();
        byReason.merge(
            reason,
            new Holder("registration", reason, registration.length(), 1),
            (one, other) -> sum(reason, List.of(one, other)));
      }
    }
    all.addAll(byReason.values());
    sources.forEach(source -> all.addAll(source.holders()));
    Comparator<Holder> largestFirst = Comparator.comparingLong(Holder::bytes).reversed();
    return all.stream()
        .filter(holder -> holder.bytes() > 0)
        .sorted(largestFirst)
        .collect(Collectors.groupingBy(Holder::kind))
        .values()
        .stream()
        .flatMap(Inspection::shortened)
        .sorted(largestFirst.thenComparing(Holder::kind))
        .toList();
  }

  @Override
  public List<Call> getCalls() {
    return domain.hca().waits().oldest(CALLS);
  }

  @Override
  public Map<String, Long> getFallbacks() {
    Map<String, Long> all = new TreeMap<>(domain.stats().fallbacks());
    sources.forEach(
        source -> source.fallbacks().forEach((name, count) -> all.merge(name, count, Long::sum)));
    all.values().removeIf(count -> count == 0);
    return all;
  }

  @Override
  public String dump() {
    DomainStats stats = domain.stats();
    List<String> lines = new ArrayList<>();
    lines.add(
        "%s: %s bytes pinned in %s regions, %s indirect keys"
            .formatted(domain, stats.pinnedBytes(), stats.regions(), stats.keys()));
    list(domain, "  ", lines);
    for (Holder holder : getHolders()) {
      lines.add(
          "  %s %s: %s bytes in %s"
              .formatted(
                  Text.oneLine(holder.kind()),
                  Text.oneLine(holder.name()),
                  holder.bytes(),
                  holder.count()));
    }
    for (Call call : getCalls()) {
      lines.add(
          "  %s waits for %s ms: %s of %s, %s bytes"
              .formatted(
                  call.thread(), call.ageMillis(), call.kind(), call.subject(), call.bytes()));
    }
    return String.join("\n", lines) + "\n";
  }

  private static Limit limit(String name, Budget.Limit limit) {
    return new Limit(name, limit.size(), limit.held(), limit.room());
  }

  private static Stream<Holder> shortened(List<Holder> ofOneKind) {
    if (ofOneKind.size() <= HOLDERS_OF_A_KIND) {
      return ofOneKind.stream();
    }
    List<Holder> rest = ofOneKind.subList(HOLDERS_OF_A_KIND, ofOneKind.size());
    return Stream.concat(
        ofOneKind.stream().limit(HOLDERS_OF_A_KIND),
        Stream.of(sum("(" + rest.size() + " more)", rest)));
  }

  private static Holder sum(String name, List<Holder> holders) {
    return new Holder(
        holders.get(0).kind(),
        name,
        holders.stream().mapToLong(Holder::bytes).sum(),
        holders.stream().mapToLong(Holder::count).sum());
  }

  // The oldest come first, since a leak is among those.
  private static void list(Node owner, String indent, List<String> lines) {
    List<Node> children = owner.visibleChildren();
    int shown = 0;
    for (; shown < Math.min(children.size(), NODES_OF_A_PARENT) && lines.size() < NODES; shown++) {
      Node open = children.get(shown);
      lines.add(
          indent
              + open
              + (open instanceof TrackedKey key
                  ? String.format(Locale.ROOT, " age=%.3fs", key.nanosSinceMade() / 1e9)
                  : ""));
      list(open, indent + "  ", lines);
    }
    if (shown < children.size()) {
      lines.add(indent + "and " + (children.size() - shown) + " more");
    }
  }
}
