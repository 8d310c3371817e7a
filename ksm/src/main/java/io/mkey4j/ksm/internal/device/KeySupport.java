package io.mkey4j.ksm.internal.device;

import static java.util.Objects.requireNonNull;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.mkey4j.ksm.KeyKind;
import io.mkey4j.ksm.internal.observe.KeyLog;
import io.mkey4j.mlx5.internal.command.Capabilities;
import io.mkey4j.mlx5.internal.devx.ScratchRegion;
import io.mkey4j.verbs.RdmaException;
import java.util.Locale;
import java.util.Optional;
import java.util.concurrent.locks.Lock;
import java.util.concurrent.locks.ReentrantLock;
import org.jspecify.annotations.Nullable;

/** What a device can do, with the missing capability named where it cannot. */
public final class KeySupport {
  private final Hca hca;
  private final Lock lock = new ReentrantLock();

  @GuardedBy("lock")
  private @Nullable String exportProblem;

  public KeySupport(Hca hca) {
    this.hca = hca;
  }

  public void require(KeyKind kind) {
    Optional<String> missing = missing(kind);
    if (missing.isPresent()) {
      throw new RdmaException(
          RdmaException.Reason.UNSUPPORTED,
          "%s has no %s keys: %s"
              .formatted(
                  hca.name(),
                  kind.name().toLowerCase(Locale.ROOT).replace('_', '-'),
                  missing.get()));
    }
  }

  public Optional<String> missing(KeyKind kind) {
    requireNonNull(kind, "kind");
    Capabilities ksm = hca.ksm();
    String noKsm = "there is no KSM: " + hca.whyNoKsm();
    return Optional.ofNullable(
        switch (kind) {
          case GRANT -> null;
          case REBASED, FLUSH -> DriverQuirks.whyNoIova(hca.pd());
          case ATOMIC -> hca.pd().attributes().atomics() ? null : "its atomic_cap is NONE";
          case GATHERED -> ksm == null ? noKsm : hca.whyNoKlm();
          case SYMMETRIC ->
              ksm == null
                  ? noKsm
                  : ksm.symmetricSlots() == 0
                      ? "firmware lacks mkey_by_name_reserve (the firmware option MKEY_BY_NAME)"
                      : null;
          case EXPORTED -> ksm == null ? noKsm : exportProblem(ksm);
          case ON_DEMAND ->
              hca.pd().onDemandOperations() == 0 ? "its odp_caps lack reliable connections" : null;
        });
  }

  // The capability bits alone are unreliable, so the answer comes from a trial.
  private @Nullable String exportProblem(Capabilities ksm) {
    lock.lock();
    try {
      if (!ksm.exportableKeys()) {
        return "firmware lacks cross_vhca_object_to_object_supported or"
            + " allowed_object_for_other_vhca_access for keys";
      }
      if (exportProblem == null) {
        try {
          KeyLog.key(hca.name(), "trial-export", 0, ScratchRegion.LENGTH, 0);
          hca.devx().proveExport(hca.pd());
          exportProblem = "";
        } catch (RdmaException e) {
          String problem = "a trial export failed: " + e.getMessage();
          // A shortage may pass.
          exportProblem = e.isShortage() ? null : problem;
          return problem;
        }
      }
      return exportProblem.isEmpty() ? null : exportProblem;
    } finally {
      lock.unlock();
    }
  }
}
