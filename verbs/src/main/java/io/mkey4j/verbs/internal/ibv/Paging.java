package io.mkey4j.verbs.internal.ibv;

import static io.mkey4j.verbs.internal.ibv.PagingAbi.*;

import io.mkey4j.verbs.internal.ffi.Structs;
import io.mkey4j.verbs.internal.os.LibcAbi;
import io.mkey4j.verbs.internal.seam.Pd;
import java.nio.ByteBuffer;

/** The two calls of on-demand paging, which libibverbs offers only as inline functions. */
final class Paging {
  // The struct grows with each release, and old providers write all that they know of it.
  private static final int ATTR_ROOM = 2048;

  private Paging() {}

  static int operations(long context) {
    long query = Structs.pointerAt(context - BEFORE_CONTEXT_QUERY_DEVICE_EX);
    ByteBuffer attr = Structs.of(ATTR_ROOM);
    boolean answered =
        query != 0
            && Structs.function(query)
                    .invokeInt(new Object[] {context, 0L, Structs.bytes(attr), (long) ATTR_ROOM})
                == 0;
    return answered && (attr.getLong(ATTR_GENERAL_CAPS) & SUPPORT) != 0
        ? attr.getInt(ATTR_RC_CAPS)
        : 0;
  }

  static void prefetch(Pd pd, int lkey, long iova, int length, boolean write) {
    long advise = Structs.pointerAt(pd.ibvContext() - BEFORE_CONTEXT_ADVISE_MR);
    ByteBuffer sge =
        Structs.of(VerbsAbi.SGE_SIZE)
            .putLong(VerbsAbi.SGE_ADDR, iova)
            .putInt(VerbsAbi.SGE_LENGTH, length)
            .putInt(VerbsAbi.SGE_LKEY, lkey);
    Object[] arguments = {
      pd.ibvPd(),
      write ? ADVICE_PREFETCH_WRITE : ADVICE_PREFETCH,
      ADVISE_FLUSH,
      Structs.bytes(sge),
      1
    };
    pd.loss()
        .check(
            advise == 0 ? LibcAbi.EOPNOTSUPP : Structs.function(advise).invokeInt(arguments),
            "ibv_advise_mr(iova=0x%x, length=%s)".formatted(iova, length));
  }
}
