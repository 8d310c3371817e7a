package io.mkey4j.cli.internal.selftest;

import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;

/**
 * Something about a ConnectX that mkey4j takes from drivers' source, and that no public text
 * states.
 *
 * @param checks those that settle it together; none if the self-test cannot
 */
public record InferredRule(String name, String statement, List<String> checks) {
  /** The report's {@code ordering} on such firmware. */
  static final String RELAXED_ONLY = "relaxed only";

  /** What a run says of a rule. */
  public enum Verdict {
    CONFIRMED,
    REFUTED,
    NOT_TRIED;

    @Override
    public String toString() {
      return name().toLowerCase(Locale.ROOT).replace('_', ' ');
    }
  }

  /** A verdict, with its grounds. */
  public record Finding(InferredRule rule, Verdict verdict, String why) {}

  private static final List<InferredRule> ALL =
      List.of(
          checked(
              "padded-window", "the part of a KSM window outside its children cannot be reached"),
          checked(
              "klm-exact",
              "a KLM key, its list padded with zeros to 4 entries, shows exactly its entry's bytes"
                  + " of a larger child"),
          checked(
              "window-origin",
              "entries are counted from start_addr, not from the boundary below it"),
          checked(
              "spare-entry", "a shifted window that fills its entries works with one spare entry"),
          checked(
              "unaligned-children",
              "an atomic key's children may start and end off the atomic alignment"),
          checked("klm-any-iova", "a KLM key may start at any iova"),
          checked("nested-keys", "an entry may name another indirect key"),
          checked(
              "longest-list", "a KLM list of the advertised length, at most 4,076 entries, works"),
          checked("atomic-alignment", "entries aligned to the advertised atomic size take atomics"),
          checked("shifted-atomic", "an atomic key's start need only be a multiple of 8"),
          checked("narrower-rights", "a key refuses a right that only its child has"),
          checked("destroy-revokes", "destroying a key cuts off the peer while the child lives"),
          checked(
              "placeholder-parking",
              "300 grants, more than there are tags, all differ and stay refused"),
          checked("chosen-index", "firmware gives the reserved index that was asked for"),
          checked(
              "export-import",
              "an alias reaches the exporter's bytes; both are on one function and PD"),
          checked("flush-key", "a relaxed write is in memory after a read of the flush key"),
          checked(
              "local-children",
              "a peer reads and writes through a key whose children have only local write"),
          checked("pooled-bind", "a key that was created free shows exactly the bytes of a bind"),
          checked("pooled-nested", "a bind may name a KSM key"),
          checked("pooled-invalidate", "a peer is cut off once the invalidation has completed"),
          checked(
              "pooled-tags",
              "a bind sets the tag, whatever the old one: 300 pooled grants all differ and stay"
                  + " refused"),
          checked(
              "pooled-any-iova",
              "a bind may start a key at an address whose offset in a page is not its entry's"),
          checked("pooled-high-iova", "a bind may start a key at an address of 62 bits"),
          checked(
              "pooled-local-children",
              "a peer reads and writes through a bound key whose child has only local write"),
          checked("pooled-rights", "a bind takes away the rights of the bind before it"),
          checked(
              "pooled-query",
              "QUERY_MKEY shows the bounds, rights and free bit that a work request has set"),
          new InferredRule(
              "relaxed-only",
              "firmware that has only relaxed ordering takes relaxed regions and keys, atomic ones"
                  + " too, and its flush key still flushes",
              List.of("strategy.chunked", "key.atomic", "firmware.flush-key")),
          new InferredRule(
              "page-faults",
              "a page fault ends within the retries of a connection",
              List.of("key.on-demand")),
          new InferredRule(
              "key-as-lkey",
              "a KSM key serves as the local key of a request, across its chunks",
              List.of("lkey.chunked")),
          unchecked(
              "atomic-children",
              "an atomic key's children need the atomic right; they always have it"),
          unchecked(
              "passing-shortage",
              "firmware's status 0xf passes with time; the retries are bounded"),
          unchecked(
              "flushed-invalidation",
              "a flushed invalidation leaves its key live; it is repeated, or the key is"
                  + " destroyed"),
          unchecked(
              "disabled-binds",
              "a card refuses a bind that its capabilities rule out; none is sent"),
          unchecked(
              "bind-needs-link",
              "a queue pair on a port that is down cannot bind; keys are pooled only on an active"
                  + " one"),
          unchecked(
              "lost-device",
              "a card that has failed or been reset answers a query of its port with EIO, ENOLINK"
                  + " or ENXIO; only a reset shows it"));

  /** The verdict of one run on every rule. */
  public static List<Finding> judge(Map<String, String> environment, List<Outcome> outcomes) {
    Map<String, Outcome> byName = new HashMap<>();
    outcomes.forEach(each -> byName.put(each.name().replaceFirst("^peer\\.", ""), each));
    return ALL.stream()
        .map(rule -> rule.judge(RELAXED_ONLY.equals(environment.get("ordering")), byName))
        .toList();
  }

  private Finding judge(boolean relaxedOnly, Map<String, Outcome> outcomes) {
    Outcome control = outcomes.get("strategy.direct");
    if (checks.isEmpty()) {
      return new Finding(this, Verdict.NOT_TRIED, "the self-test has no check for it");
    } else if (name.equals("relaxed-only") && !relaxedOnly) {
      return new Finding(this, Verdict.NOT_TRIED, "this firmware has strict ordering too");
    } else if (control == null || control.status() != Outcome.Status.PASSED) {
      return new Finding(this, Verdict.NOT_TRIED, "not even a plain memory region was proved");
    }
    Finding finding = new Finding(this, Verdict.CONFIRMED, String.join(", ", checks) + " passed");
    for (String check : checks) {
      Outcome outcome = outcomes.get(check);
      if (outcome == null || !outcome.conclusive()) {
        finding =
            new Finding(
                this,
                Verdict.NOT_TRIED,
                check + (outcome == null ? " did not run" : ": " + outcome.detail()));
      } else if (outcome.status() == Outcome.Status.FAILED) {
        return new Finding(this, Verdict.REFUTED, check + ": " + outcome.detail());
      }
    }
    return finding;
  }

  private static InferredRule checked(String name, String statement) {
    return new InferredRule(name, statement, List.of("firmware." + name));
  }

  private static InferredRule unchecked(String name, String statement) {
    return new InferredRule(name, statement, List.of());
  }
}
