package io.mkey4j.ksm.internal.device;

import io.mkey4j.ksm.KeyKind;
import io.mkey4j.ksm.internal.observe.KeyLog;
import io.mkey4j.mlx5.internal.command.Capabilities;
import io.mkey4j.mlx5.internal.devx.ScratchRegion;
import io.mkey4j.verbs.RdmaException;
import java.util.Locale;
import java.util.Optional;
import org.jspecify.annotations.Nullable;

/** What a device can do, with the missing capability named where it cannot. */
public final class Support {
  private final Card card;
  private @Nullable String exportProblem;

  public Support(Card card) {
    this.card = card;
  }

  public void require(KeyKind kind) {
    Optional<String> missing = missing(kind);
    if (missing.isPresent()) {
      throw new RdmaException(
          RdmaException.Reason.UNSUPPORTED,
          "%s has no %s keys: %s"
              .formatted(
                  card.name(),
                  kind.name().toLowerCase(Locale.ROOT).replace('_', '-'),
                  missing.get()));
    }
  }

  public Optional<String> missing(KeyKind kind) {
    Capabilities ksm = card.ksm();
    String noKsm = "there is no KSM: " + card.whyNoKsm();
    return Optional.ofNullable(
        switch (kind) {
          case GRANT -> null;
          case REBASED, FLUSH ->
              Diagnosis.ignoresIova(card) ? "a siw device ignores an iova" : null;
          case ATOMIC -> card.pd().attributes().atomics() ? null : "its atomic_cap is NONE";
          case GATHERED -> ksm == null ? noKsm : null;
          case SYMMETRIC ->
              ksm == null
                  ? noKsm
                  : ksm.symmetricSlots() == 0
                      ? "firmware lacks mkey_by_name_reserve (the firmware option MKEY_BY_NAME)"
                      : null;
          case EXPORTED -> ksm == null ? noKsm : exportProblem(ksm);
          case ON_DEMAND ->
              card.pd().onDemandOperations() == 0 ? "its odp_caps lack reliable connections" : null;
        });
  }

  // The capability bits alone are unreliable, so the answer comes from a trial.
  private synchronized @Nullable String exportProblem(Capabilities ksm) {
    if (!ksm.exportableKeys()) {
      return "firmware lacks cross_vhca_object_to_object_supported or"
          + " allowed_object_for_other_vhca_access for keys";
    }
    if (exportProblem == null) {
      try {
        KeyLog.key(card.name(), "trial-export", 0, ScratchRegion.LENGTH, 0);
        card.devx().proveExport(card.pd());
        exportProblem = "";
      } catch (RdmaException e) {
        String problem = "a trial export failed: " + e.getMessage();
        // A shortage may pass.
        exportProblem = Card.isShortage(e) ? null : problem;
        return problem;
      }
    }
    return exportProblem.isEmpty() ? null : exportProblem;
  }
}
