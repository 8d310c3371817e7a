package io.mkey4j.ksm.internal.device;

import io.mkey4j.verbs.internal.seam.Pd;
import org.jspecify.annotations.Nullable;

/**
 * Where a Linux driver does other than verbs promises, with no error and no capability to say so.
 */
final class DriverQuirks {
  private static final int SIW = 0x626d74;
  private static final int PVRDMA = 0x15ad;

  private DriverQuirks() {}

  /** Why a region can have no address but its memory's own; null if it can. */
  static @Nullable String whyNoIova(Pd pd) {
    // sw/siw/siw_verbs.c, siw_reg_user_mr; hw/vmw_pvrdma/pvrdma_mr.c, pvrdma_reg_user_mr.
    return switch (pd.attributes().vendorId()) {
      case SIW -> "a siw device ignores an iova";
      case PVRDMA -> "a PVRDMA device ignores an iova";
      default -> null;
    };
  }

  /**
   * Whether a peer's read goes on after its key is revoked. siw checks the key only at the start of
   * its answer (sw/siw/siw_qp_tx.c, siw_check_sgl_tx), and a write as each part arrives.
   */
  static boolean readsOutliveKeys(Pd pd) {
    return pd.attributes().vendorId() == SIW;
  }
}
