package io.mkey4j.mlx5.internal.devx;

import io.mkey4j.verbs.internal.ibv.VerbsPd;
import io.mkey4j.verbs.internal.seam.Pd;

/** Tells mlx5 devices from others, whether or not they offer DevX. */
public final class Provider {
  private Provider() {}

  /** Whether libmlx5 drives this PD's device. It never drives the simulator. */
  public static boolean drives(Pd pd) {
    return pd instanceof VerbsPd verbs
        && Mlx5dv.LIBRARY.problem().isEmpty()
        && Mlx5dv.mlx5dv_is_supported(verbs.device()) != 0;
  }
}
