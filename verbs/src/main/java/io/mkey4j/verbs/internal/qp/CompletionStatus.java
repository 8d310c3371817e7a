package io.mkey4j.verbs.internal.qp;

import io.mkey4j.verbs.RdmaException.Reason;

/** What each {@code ibv_wc_status} of a reliable connection means. */
public record CompletionStatus(Reason reason, String meaning) {
  public static CompletionStatus of(int status) {
    return switch (status) {
      case QueueAbi.WC_LOC_PROT_ERR, QueueAbi.WC_LOC_ACCESS_ERR ->
          refused("the local key refused it");
      case QueueAbi.WC_REM_ACCESS_ERR ->
          refused("the peer refused it: the key is revoked, lacks the right or ends before that");
      case QueueAbi.WC_REM_INV_REQ_ERR ->
          refused(
              "the peer's card found it invalid: its queue pair does not allow the operation, the"
                  + " length or the alignment, or its receive is too short");
      case QueueAbi.WC_RETRY_EXC_ERR, QueueAbi.WC_RESP_TIMEOUT_ERR ->
          new CompletionStatus(Reason.TIMEOUT, "the peer did not answer");
      case QueueAbi.WC_RNR_RETRY_EXC_ERR ->
          new CompletionStatus(
              Reason.NO_RECEIVE,
              "the peer was not ready: it had posted no receive, or was still serving a page"
                  + " fault");
      case QueueAbi.WC_WR_FLUSH_ERR ->
          new CompletionStatus(
              Reason.CANCELLED,
              "it was flushed, because this end was broken already, as it is once it has refused a"
                  + " request of the peer's");
      case QueueAbi.WC_LOC_LEN_ERR -> unexplained("it is longer than the port allows");
      case QueueAbi.WC_LOC_QP_OP_ERR -> unexplained("the local card found it malformed");
      case QueueAbi.WC_MW_BIND_ERR -> unexplained("the card could not bind the key");
      case QueueAbi.WC_BAD_RESP_ERR -> unexplained("the peer's answer did not fit it");
      case QueueAbi.WC_REM_OP_ERR -> unexplained("the peer's card could not carry it out");
      case QueueAbi.WC_REM_ABORT_ERR -> unexplained("the peer aborted it");
      case QueueAbi.WC_FATAL_ERR, QueueAbi.WC_GENERAL_ERR ->
          unexplained("the card failed, and the kernel's log may say why");
      default -> unexplained("it ended with a status that reliable connections do not have");
    };
  }

  // Soft-RoCE has the second (Linux, sw/rxe/rxe_resp.c, RESPST_ERR_LENGTH).
  static CompletionStatus ofReceive(int status) {
    return status == QueueAbi.WC_LOC_LEN_ERR || status == QueueAbi.WC_REM_INV_REQ_ERR
        ? new CompletionStatus(Reason.TOO_LARGE, "the peer's message was longer")
        : of(status);
  }

  private static CompletionStatus refused(String meaning) {
    return new CompletionStatus(Reason.ACCESS_REFUSED, meaning);
  }

  private static CompletionStatus unexplained(String meaning) {
    return new CompletionStatus(Reason.UNKNOWN, meaning);
  }
}
