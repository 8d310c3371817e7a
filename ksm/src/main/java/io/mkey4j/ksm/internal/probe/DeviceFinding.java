package io.mkey4j.ksm.internal.probe;

import static java.util.Objects.requireNonNull;

import io.mkey4j.ksm.KeyKind;
import io.mkey4j.ksm.Probe;
import io.mkey4j.ksm.internal.device.Card;
import io.mkey4j.ksm.internal.domain.Domain;
import io.mkey4j.mlx5.internal.command.Capabilities;
import io.mkey4j.mlx5.internal.devx.Provider;
import java.util.Collections;
import java.util.EnumMap;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.Optional;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/**
 * What opening one device showed.
 *
 * @param whyNoKsm empty if the trial key worked
 * @param missing the kinds of key that it lacks, with the reasons
 */
record DeviceFinding(
    String name,
    boolean usable,
    String explain,
    String firmware,
    boolean mlx5,
    String whyNoKsm,
    Map<KeyKind, String> missing,
    Map<String, Long> limits)
    implements Probe.Device {
  static DeviceFinding of(String name, Domain domain) {
    Card card = domain.card();
    Map<KeyKind, String> missing = new EnumMap<>(KeyKind.class);
    for (KeyKind kind : KeyKind.values()) {
      domain.support().missing(kind).ifPresent(why -> missing.put(kind, why));
    }
    return new DeviceFinding(
        name,
        true,
        "%s is usable, %s; memlock limit %s"
            .formatted(
                name,
                card.ksm() != null ? "with KSM" : "without KSM (" + card.whyNoKsm() + ")",
                card.pd().memlock()),
        card.pd().attributes().firmware(),
        Provider.drives(card.pd()),
        card.whyNoKsm(),
        Map.copyOf(missing),
        limitsOf(card));
  }

  static DeviceFinding unusable(String name, String why) {
    Map<KeyKind, String> missing =
        Stream.of(KeyKind.values()).collect(Collectors.toUnmodifiableMap(k -> k, k -> why));
    return new DeviceFinding(name, false, why, "", false, why, missing, Map.of());
  }

  @Override
  public boolean ksm() {
    return whyNoKsm.isEmpty();
  }

  @Override
  public boolean supports(KeyKind kind) {
    return missingCapability(kind).isEmpty();
  }

  @Override
  public Optional<String> missingCapability(KeyKind kind) {
    return Optional.ofNullable(missing.get(requireNonNull(kind, "kind")));
  }

  private static Map<String, Long> limitsOf(Card card) {
    Map<String, Long> limits = new LinkedHashMap<>();
    limits.put("max_mr_size", card.pd().attributes().maxMrSize());
    limits.put("max_mr", (long) card.pd().attributes().maxMr());
    Capabilities ksm = card.ksm();
    if (ksm != null) {
      limits.put("ksm_max_entries", (long) ksm.maxEntries());
      limits.put("ksm_max_depth", (long) ksm.maxIndirection());
      limits.put("ksm_min_entry_size", ksm.minEntitySize());
      limits.put("symmetric_slots", (long) ksm.symmetricSlots());
    }
    return Collections.unmodifiableMap(limits);
  }
}
